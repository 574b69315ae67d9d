"""RKE2: a static pod that `rke2-server` generates from its config files at every start."""

from dataclasses import replace

from schedpatch.host import Host
from schedpatch.model import KubeVersion, Target
from schedpatch.wiring.protocol import Detection, Distro, Hints, not_control_plane
from schedpatch.wiring.rancher.generated_pod import GeneratedPod, GeneratingServer
from schedpatch.wiring.rancher.server_settings import ServerSettings, loopback_address, supervisor_for
from schedpatch.wiring.service import services
from schedpatch.wiring.staticpod import kubelet
from schedpatch.wiring.staticpod.wiring import PodLayout

DATA_DIR = "/var/lib/rancher/rke2"
CONTAINERD = "unix:///run/k3s/containerd/containerd.sock"
AGENT = not_control_plane("an RKE2 agent")
NO_SCHEDULER = not_control_plane("an RKE2 server with disable-scheduler set")


def detect(host: Host) -> Detection | None:
    service = services.unit(host, "rke2-server")
    if service is None:
        agent = services.unit(host, "rke2-agent")
        return Detection("rke2", (agent.file,), False, AGENT, weak_evidence=True) if agent else None
    settings = ServerSettings.read(host, "rke2", service)
    manifest = f"{settings.data_dir}/agent/pod-manifests/kube-scheduler.yaml"
    evidence = (service.file, *filter(host.exists, (manifest,)), *settings.files)
    running = not supervisor_for(host, settings).stopped()
    if settings.enabled("disable-scheduler"):
        return Detection("rke2", evidence, running, NO_SCHEDULER)
    if not host.exists(manifest) and not host.exists(f"{settings.data_dir}/server/cred"):
        # Agents carry the server's unit too.
        return Detection("rke2", evidence, running, AGENT, weak_evidence=True)
    layout = PodLayout(
        distro="rke2",
        evidence=evidence,
        manifest=manifest,
        config_dir=f"{settings.data_dir}/schedpatch",
        persistence_note="The drop-in carries the change through RKE2's restarts and upgrades.",
        admin_kubeconfigs=settings.admin_kubeconfigs,
        tool_folders=(f"{settings.data_dir}/bin",),
    )

    def wire(hints: Hints) -> GeneratedPod:
        found = kubelet.settings(host)
        # The manifest's place does not depend on the kubelet's files, which may be an earlier install's.
        found = replace(found, runtime_endpoint=found.runtime_endpoint or CONTAINERD, faults=())
        flags = _built_in_flags(settings.data_dir) | {"bind-address": loopback_address(host, settings)}
        return GeneratedPod(host, layout, found, GeneratingServer(settings, flags), hints)

    return Detection("rke2", evidence, running, wire, weak_evidence=not running and not host.exists(manifest))


def _built_in_flags(data_dir: str) -> dict[str, str]:
    names = ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")
    credentials = dict.fromkeys(names, f"{data_dir}/server/cred/scheduler.kubeconfig")
    return credentials | {"bind-address": "127.0.0.1", "profiling": "false", "secure-port": "10259"}


def target(version: KubeVersion) -> Target:
    flags = _built_in_flags(DATA_DIR)
    return Target(version, f"{DATA_DIR}/schedpatch", flags["kubeconfig"], flags)


DISTRO = Distro(("rke2",), detect, target)
