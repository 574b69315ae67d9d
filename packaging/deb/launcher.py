#!/usr/bin/python3 -IS
"""Both of the package's commands. It sees only the standard library and the package's own libraries."""

import os
import sys

LIBRARIES = "/usr/lib/schedpatch"
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"

if not os.path.isdir(f"{LIBRARIES}/{PYTHON}"):  # noqa: PTH112 (pathlib is slow to import)
    sys.exit(f"schedpatch: this package has no libraries for {PYTHON}")
sys.path += [f"{LIBRARIES}/{PYTHON}", f"{LIBRARIES}/common"]

from schedpatch.__main__ import kubectl_plugin, main  # noqa: E402

(kubectl_plugin if sys.argv[0].endswith("kubectl-schedpatch") else main)()
