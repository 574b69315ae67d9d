"""kOps: a static pod behind `go-runner`, which nodeup restores at every boot."""

from collections.abc import Sequence
from functools import partial

from schedpatch.config import documents
from schedpatch.config.compose import compose
from schedpatch.host import Host
from schedpatch.model import KubeVersion, Patch, Rendering, Target
from schedpatch.wiring import formats
from schedpatch.wiring.protocol import Detection, Distro, not_control_plane
from schedpatch.wiring.staticpod import kubelet
from schedpatch.wiring.staticpod.wiring import PodLayout, StaticPod

CONFIG_DIR = "/etc/kubernetes/schedpatch"
SCHEDULER_DIR = "/var/lib/kube-scheduler"
MARKERS = (
    "/etc/sysconfig/kops-configuration",
    "/opt/kops/conf/kube_env.yaml",
    "/var/lib/toolbox/kops/conf/kube_env.yaml",
)


def detect(host: Host) -> Detection | None:
    settings = kubelet.settings(host)
    manifest = f"{settings.manifests}/kube-scheduler.manifest"
    evidence = tuple(filter(host.exists, (manifest, *MARKERS)))
    if not evidence:
        return None
    running = kubelet.process(host.system) is not None
    if not host.exists(manifest) and not host.exists(SCHEDULER_DIR):
        return Detection("kops", evidence, running, not_control_plane("a kOps worker node"))
    layout = PodLayout(
        distro="kops",
        evidence=evidence,
        manifest=manifest,
        config_dir=CONFIG_DIR,
        persistence_note="A boot undoes this edit unless the agent runs or schedpatch-repair.service does; "
        "or see render --format kops.",
        admin_kubeconfigs=("/var/lib/kubectl/kubeconfig", "/root/.kube/config"),
        regenerators=("nodeup",),
    )
    weak_evidence = len(evidence) == 1  # The manifest alone may be a stray copy on a kubeadm node.
    return Detection("kops", evidence, running, partial(StaticPod, host, layout, settings), weak_evidence)


def target(version: KubeVersion) -> Target:
    return Target(version, CONFIG_DIR, f"{SCHEDULER_DIR}/kubeconfig", {"leader-elect": "true"})


def cluster_spec(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    rendering = compose(target, target.base, patches)
    formats.require_expressible(rendering, "a kOps cluster spec", files_under=SCHEDULER_DIR)
    asset = {
        "name": "kube-scheduler-config",
        "path": f"{SCHEDULER_DIR}/config.yaml",
        "roles": ["ControlPlane", "Master"],  # The role's name depends on kOps's version.
        "content": documents.dump(formats.config_of(rendering, "kops")),
    }
    advice = (
        "# Merge into `kops edit cluster`. This file replaces the one that kOps generates, so any qps or\n"
        "# burst from spec.kubeScheduler must be in it. Then update the cluster and roll the control plane.\n"
    )
    return advice + documents.dump({"spec": {"fileAssets": [asset]}}), rendering


DISTRO = Distro(("kops",), detect, target, {"kops": cluster_spec})
