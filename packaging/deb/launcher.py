#!/usr/bin/python3 -IS
"""/usr/bin/schedpatch. It sees the standard library and the package's own libraries, and nothing else."""

import os
import sys

LIBRARIES = "/usr/lib/schedpatch"
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"

if not os.path.isdir(f"{LIBRARIES}/{PYTHON}"):  # noqa: PTH112 (pathlib is slow to import)
    sys.exit(f"schedpatch: this package has no libraries for {PYTHON}")
sys.path += [f"{LIBRARIES}/{PYTHON}", f"{LIBRARIES}/common"]

from schedpatch.__main__ import main  # noqa: E402

main()
