"""The `schedpatch` command."""

import gc

from schedpatch.cli.app import app


def main() -> None:
    gc.freeze()  # Or each full collection, and the exit, would walk every module again.
    app(prog_name="schedpatch")


if __name__ == "__main__":
    main()
