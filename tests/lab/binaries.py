"""Real Kubernetes, Helm and Python binaries from conda-forge, installed into the cache on first use."""

import shutil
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
HELM_VERSION = "3.19.0"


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


def helm_binary() -> Path:
    return _conda_program("helm", f"helm-{HELM_VERSION}", [f"kubernetes-helm={HELM_VERSION}"])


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
