"""Real Kubernetes binaries and other programs from conda-forge, installed into the cache on first use."""

import shutil
import tempfile
from pathlib import Path

from tests.lab.cache import LAB_HOME, locked, run_on_host
from tests.lab.errors import LabError

SCHEDULER_VERSIONS = (
    "1.17.5",
    "1.18.8",
    "1.20.3",
    "1.21.2",
    "1.22.4",
    "1.23.6",
    "1.24.3",
    "1.25.3",
    "1.29.4",
    "1.30.3",
    "1.32.3",
    "1.34.3",
)
DEFAULT_VERSION = "1.34.3"
HELM_VERSIONS = {3: "3.19.0", 4: "4.2.0"}
TOOLS = {"actionlint": "1.7.12", "lua": "5.4"}


def scheduler_binary(version: str) -> Path:
    """Up to 1.22 it listens on 0.0.0.0:10251 once given `--config`: run those under `unshare -rn`."""
    return server_binary("kube-scheduler", version)


def server_binary(program: str, version: str) -> Path:
    """kubeadm, kubelet, kube-log-runner or a control-plane component. Run a kubelet only on a lab node."""
    packages = [f"kubernetes-server={version}"]
    if version == DEFAULT_VERSION:
        packages.append(f"kubernetes-client={version}")
    return _conda_program(program, version, packages)


def kubectl_binary() -> Path:
    """One kubectl serves every version: the lab uses nothing that skew breaks."""
    return server_binary("kubectl", DEFAULT_VERSION)


def helm_binary(major: int = 3) -> Path:
    version = HELM_VERSIONS[major]
    return _conda_program("helm", f"helm-{version}", [f"kubernetes-helm={version}"])


def tool_binary(program: str) -> Path:
    return _conda_program(program, f"{program}-{TOOLS[program]}", [f"{program}={TOOLS[program]}"])


def prometheus_binary(program: str = "prometheus") -> Path:
    """Or `promtool`, which conda-forge lacks. Debian's package is only unpacked, so no service starts."""
    folder = LAB_HOME / "prometheus"
    with locked("prometheus"), locked("apt"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=LAB_HOME) as scratch:
                run_on_host("apt-get", "update")
                run_on_host("env", f"--chdir={scratch}", "apt-get", "download", "prometheus")
                run_on_host("dpkg-deb", "--extract", *Path(scratch).glob("*.deb"), f"{scratch}/files")
                Path(scratch, "files/usr/bin").rename(folder)
    return folder / program


def python_binary(version: str) -> Path:
    return _conda_program("python", f"python-{version}", [f"python={version}", "pip"])


def _conda_program(program: str, environment: str, packages: list[str]) -> Path:
    prefix = LAB_HOME / environment
    # A conda environment cannot be built elsewhere and renamed, so a marker exposes an interrupted one.
    unfinished = LAB_HOME / f".{environment}.unfinished"
    with locked(environment):
        if unfinished.exists() or not prefix.exists():
            if not shutil.which("micromamba"):
                raise LabError(f"the lab needs `micromamba` on PATH to install {', '.join(packages)}")
            unfinished.touch()
            shutil.rmtree(prefix, ignore_errors=True)
            channel = ("--override-channels", "--channel", "conda-forge")
            with locked("micromamba"):
                run_on_host(
                    "micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel, *packages
                )
            unfinished.unlink()
    binary = prefix / "bin" / program
    if not binary.exists():
        raise LabError(f"{', '.join(packages)} did not provide {binary}")
    return binary
