"""Assembles the program: the one place that knows the distros."""

import gc


def main() -> None:
    # What the imports create lives until exit, so collecting it, now and again at exit, is wasted time.
    gc.disable()
    import distros
    from schedpatch.cli.app import app

    gc.freeze()
    gc.enable()
    app(prog_name="schedpatch", obj=distros.ALL)


if __name__ == "__main__":
    main()
