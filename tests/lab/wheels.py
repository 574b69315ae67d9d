"""Python packages for a node, fetched on the host because a node has no network."""

import email
import hashlib
import shutil
import sys
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from tests.lab.binaries import python_binary
from tests.lab.cache import LAB_HOME, locked, run_on_host
from tests.lab.rootfs import NODE_GLIBC_MINOR, NODE_PYTHON
from tests.lab.sandbox import CHECKOUT

CONSTRAINTS = CHECKOUT / "constraints.txt"
_PLATFORMS = ("manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, NODE_GLIBC_MINOR + 1)))


def build_checkout_wheel(folder: Path) -> Path:
    # Calling a cached backend takes a fraction of the time of pip's isolated build.
    backend = unpacked_packages(["hatchling"])
    build = (_python(), "-m", "hatchling", "build", "--target=wheel", f"--directory={folder}")
    run_on_host("env", f"--chdir={CHECKOUT}", f"PYTHONPATH={backend}", *build)
    return next(folder.glob("schedpatch-*.whl"))


def requirements_of(wheel: Path) -> list[str]:
    """What the wheel needs at run time, extras left out."""
    with zipfile.ZipFile(wheel) as archive:
        name = next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        metadata = email.message_from_bytes(archive.read(name))
    return [line for line in metadata.get_all("Requires-Dist", []) if "extra ==" not in line]


def wheelhouse(requirements: Sequence[str], pins: Path = CONSTRAINTS) -> Path:
    """A cached folder of wheels for `pip install --no-index --find-links` on a node."""

    def download(folder: Path) -> None:
        platforms = [f"--platform={name}_x86_64" for name in _PLATFORMS]
        _pip(
            "download",
            "--only-binary=:all:",
            f"--dest={folder}",
            *platforms,
            f"--constraint={pins}",
            *requirements,
        )

    return _cached("wheels", requirements, pins, download)


def unpacked_packages(requirements: Sequence[str], pins: Path = CONSTRAINTS) -> Path:
    """The same wheels, installed and byte-compiled once, ready to copy into any site-packages."""

    def install(folder: Path) -> None:
        wheels = sorted(wheelhouse(requirements, pins).glob("*.whl"))
        _pip("install", "--no-index", "--no-deps", f"--target={folder}", *wheels)

    return _cached("packages", requirements, pins, install)


def _cached(kind: str, requirements: Sequence[str], pins: Path, fill: Callable[[Path], None]) -> Path:
    key = hashlib.sha256(repr((sorted(requirements), pins.read_text())).encode()).hexdigest()[:12]
    folder = LAB_HOME / "python" / f"{kind}-{key}"
    with locked(folder.name):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            fill(partial)
            partial.rename(folder)
    return folder


def _pip(*arguments: str | Path) -> None:
    run_on_host(_python(), "-m", "pip", "--disable-pip-version-check", *arguments)


def _python() -> Path:
    """The node's Python version: pip picks dependencies, and compiles, for the one that runs it."""
    if sys.version.startswith(f"{NODE_PYTHON}."):
        return Path(sys.executable)
    return python_binary(NODE_PYTHON)
