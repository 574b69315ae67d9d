"""The `schedpatch` command."""

from schedpatch.cli.app import app


def main() -> None:
    app(prog_name="schedpatch")


if __name__ == "__main__":
    main()
