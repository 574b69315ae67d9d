"""The `schedpatch` command."""

import distros
from schedpatch.cli.app import app


def main() -> None:
    app(prog_name="schedpatch", obj=distros.ALL)


if __name__ == "__main__":
    main()
