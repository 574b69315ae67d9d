"""Distros that are detected but not patched, each with advice on how to configure its scheduler."""

from collections.abc import Callable

from schedpatch.host import Host
from schedpatch.model import Finding, advise, command
from schedpatch.model.remedies import PATCHES, VERSION
from schedpatch.wiring.protocol import Detection, Distro
from schedpatch.wiring.service import unit_file

RENDER = command("render", PATCHES, "--format", "extenders", "--kube-version", VERSION)


def _unsupported(name: str, markers: Callable[[Host], tuple[str, ...]], program: str, advice: str) -> Distro:
    def detect(host: Host) -> Detection | None:
        if not (evidence := markers(host)):
            return None
        running = any(host.system.processes(program))
        message = f"this is a {name} node, whose scheduler schedpatch does not manage"
        remedy = advise("{} `{}` prints the extenders for it.", advice, RENDER)
        refused = Finding("error", "unsupported", message, remedy=remedy)
        return Detection(name.lower(), evidence, running, refused)

    return Distro((name.lower(),), detect)


def _existing_paths(*paths: str) -> Callable[[Host], tuple[str, ...]]:
    return lambda host: tuple(filter(host.exists, paths))


def _talos_markers(host: Host) -> tuple[str, ...]:
    release = unit_file.assignments(host.text("/etc/os-release"))
    return ("/etc/os-release",) if release.get("ID") == "talos" else ()


DISTROS = (
    _unsupported(
        "k0s",
        _existing_paths("/var/lib/k0s", "/etc/k0s/k0s.yaml"),
        "k0s",
        "Name a config file in spec.scheduler.extraArgs.config and restart the controller.",
    ),
    _unsupported(
        "MicroK8s",
        _existing_paths("/var/snap/microk8s/current/args/kube-scheduler"),
        "kubelite",
        "Add a --config line to args/kube-scheduler and restart microk8s.daemon-kubelite.",
    ),
    _unsupported("Talos", _talos_markers, "kubelet", "Set cluster.scheduler.config in the machine config."),
    _unsupported(
        "RKE1",
        _existing_paths("/etc/kubernetes/ssl/kubecfg-kube-scheduler.yaml"),
        "dockerd",
        "Name a config file in services.scheduler.extra_args.config in cluster.yml and run rke up.",
    ),
)
