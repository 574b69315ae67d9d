"""Finding the kube-scheduler binary to run: the user's, the node's own, or one that was recorded."""

import hashlib
import os
import platform
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from schedpatch.config.tables.versions import same_image
from schedpatch.host import root, sandbox
from schedpatch.model import KubeVersion, RecordedBinary, Refused, refusal
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.wiring.protocol import Wiring

HELP_SECONDS = 10
LINUX_ONLY = (
    "kube-scheduler is built only for Linux: use a Linux container or WSL. spec.preview needs no binary."
)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm"}


class NoBinary(SimulationUnavailable):
    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(reason)
        self.remedy = remedy


@dataclass(frozen=True)
class Binary:
    """A kube-scheduler that the user gave."""

    path: str
    version: KubeVersion | None

    @classmethod
    def given(cls, name: str) -> "Binary":
        """Check a path, or a name on PATH. Raises `Refused`."""

        def refused(message: str, remedy: str = how_to_get(None)) -> Refused:
            return refusal("bad-scheduler", message, where=name or "--scheduler", remedy=remedy)

        if not root.IS_LINUX:
            raise refused("cannot be run here", LINUX_ONLY)
        path = name if os.path.lexists(name) else shutil.which(name)
        if path is None or not os.path.isfile(path):  # noqa: PTH113 (Path.is_file may raise)
            raise refused("is not a file" if path else "does not exist")
        if not os.access(path, os.R_OK | os.X_OK):
            raise refused("is not executable", f"Run `chmod a+rx {Path(path).name}`.")
        # Every Kubernetes program answers --version alike.
        with sandbox.Sandbox() as box:
            result = box.run(path, ["--help"], HELP_SECONDS)
        if result.status is None:
            raise refused(result.errors, "It must be built for this machine, and executable by all.")
        if "kubernetes scheduler" not in result.output.lower():
            raise refused("is not a kube-scheduler")
        return cls(str(Path(path).absolute()), sandbox.version_of(path))

    def suits(self, version: KubeVersion | None) -> bool:
        return not (self.version and version) or self.version.minor == version.minor

    @cached_property
    def record(self) -> RecordedBinary:
        return RecordedBinary(self.path, _digest(Path(self.path)))


def has_none(wiring: Wiring) -> bool:
    """Return whether the scheduler is part of a larger program."""
    return wiring.supervisor.traits.restarts_api_server


def find(wiring: Wiring, image: str | None, given: Binary | None, recorded: RecordedBinary | None) -> str:
    """Return the path of a binary for the node's version and `image`. Raises `NoBinary`."""
    node = wiring.node
    if given:
        path, name = given.path, given.path
    elif has_none(wiring):
        path = name = _recorded(wiring, recorded)
    elif (path := wiring.program.binary() or "") and same_image(image, node.image):
        name = "the running one"
    else:
        raise NoBinary("the image changes" if path else "no scheduler is running")
    if node.version is None:
        raise NoBinary("its version is not known")
    version = given.version if given else sandbox.version_of(path)
    if version and version.minor != node.version.minor:
        raise NoBinary(f"{name} is {version}", how_to_get(node.version))
    return path


def how_to_get(version: KubeVersion | None) -> str:
    if not root.IS_LINUX:
        return LINUX_ONLY
    if version is None:
        return "Give --scheduler a kube-scheduler binary of the cluster's Kubernetes version."
    machine = _ARCHITECTURES.get(platform.machine(), platform.machine())
    url = f"https://dl.k8s.io/release/v{version}/bin/linux/{machine}/kube-scheduler"
    return f"Run `curl -fLO {url} && chmod a+rx kube-scheduler`, and give it with --scheduler."


def _recorded(wiring: Wiring, recorded: RecordedBinary | None) -> str:
    remedy = how_to_get(wiring.node.version)
    if recorded is None:
        raise NoBinary(f"{wiring.node.distro} has no scheduler binary to ask", remedy)
    path = wiring.host.path(recorded.path)
    try:
        is_same = path.is_file() and _digest(path) == recorded.digest
    except OSError:
        is_same = False
    if not is_same:
        raise NoBinary(f"{recorded.path} is gone, or is not the binary that was given", remedy)
    return str(path)


def _digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()
