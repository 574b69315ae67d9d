"""Install this checkout on a node, as a wheel in a virtual environment or as an image."""

import tempfile
from pathlib import Path

from tests.lab import images, wheels
from tests.lab.rootfs import NODE_PYTHON
from tests.lab.shell import Shell

VENV = "/opt/schedpatch"
COMMAND = "/usr/local/bin/schedpatch"


def install_schedpatch(node: Shell, wheel: Path | None = None, pins: Path = wheels.CONSTRAINTS) -> None:
    """Given a wheel, such as a release's, that is installed instead."""
    with tempfile.TemporaryDirectory() as folder:
        wheel = wheel or wheels.build_checkout_wheel(Path(folder))
        _create_venv(node, wheels.unpacked_packages(["pip", *wheels.requirements_of(wheel)], pins))
        node.put(wheel, f"/opt/lab/{wheel.name}")
    options = ["--no-index", "--no-deps", "--force-reinstall", "--disable-pip-version-check"]
    node.run([f"{VENV}/bin/python", "-m", "pip", "install", *options, f"/opt/lab/{wheel.name}"])
    node.run(["ln", "-sf", f"{VENV}/bin/schedpatch", COMMAND])


def load_schedpatch_image(node: Shell, tag: str) -> None:
    """The installed wheel, Python, a shell, cp and nsenter, with `schedpatch` as the entry point."""
    python = ["/usr/bin/python3", f"/usr/lib/python{NODE_PYTHON}"]
    files = [VENV, COMMAND, *python, "/bin/sh", "/bin/cp", "/usr/bin/nsenter", "/usr/sbin/chroot"]
    images.load_image(node, tag, files, ["schedpatch"])


def _create_venv(node: Shell, packages: Path) -> None:
    """Keeps an environment that already holds these packages."""
    marker = f"{VENV}/.{packages.name}"
    if not node.exists(marker):
        node.run(["python3", "-m", "venv", "--clear", "--without-pip", VENV])
        node.put(packages, f"{VENV}/lib/python{NODE_PYTHON}/site-packages")
        node.write(marker, "")
