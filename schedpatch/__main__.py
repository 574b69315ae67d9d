"""The `schedpatch` and `kubectl-schedpatch` commands."""

import gc

from schedpatch.cli.app import app


def main() -> None:
    gc.freeze()  # Or each full collection, and the exit, would walk every module again.
    app(prog_name="schedpatch")


def kubectl_plugin() -> None:
    from schedpatch.cli import plugin

    plugin.app(prog_name="kubectl schedpatch")


if __name__ == "__main__":
    main()
