"""Distros whose own settings configure the scheduler. schedpatch renders their forms, and edits no node."""

from collections.abc import Callable, Iterator

from distros import kubeadm
from distros.platforms import Object, Parts, Platform, without_header
from schedpatch.config import documents
from schedpatch.host import Host
from schedpatch.model import Finding, advise, command
from schedpatch.model.remedies import PATCHES, VERSION
from schedpatch.wiring.protocol import Detection, Distro
from schedpatch.wiring.service import unit_file

NO_PROFILING = ("profiling", "false")
CLUSTER_API_FILE_LIMIT = 10_240


def _talos_settings(parts: Parts) -> Object:
    return {"config": without_header(parts.config)} | ({"extraArgs": parts.flags} if parts.flags else {})


def _talos(parts: Parts) -> list[Object]:
    image = {"image": parts.image} if parts.image else {}
    return [{"apiVersion": "v1alpha1", "kind": "KubeSchedulerConfig", **image, **_talos_settings(parts)}]


def _talos_legacy(parts: Parts) -> list[Object]:
    mounts = [
        {"hostPath": source, "mountPath": path, "readonly": True} for path, source in parts.mounts.items()
    ]
    extras = {key: value for key, value in (("image", parts.image), ("extraVolumes", mounts)) if value}
    return [{"cluster": {"scheduler": _talos_settings(parts) | extras}}]


def _flags_that_talos_sets(parts: Parts) -> Iterator[str]:
    return (f"the flag --{name}" for name in parts.flags if name.endswith("kubeconfig"))


def _k0s(parts: Parts) -> list[Object]:
    header = {"apiVersion": "k0s.k0sproject.io/v1beta1", "kind": "ClusterConfig", "metadata": {"name": "k0s"}}
    return [parts.config, header | {"spec": {"scheduler": {"extraArgs": parts.flags}}}]


def _flags_that_a_shell_would_change(parts: Parts) -> Iterator[str]:
    unsafe = (name for name, value in parts.flags.items() if not set(value).isdisjoint(" $`\\\"'"))
    return (f"the value of --{name}, which its argument file would split or expand" for name in unsafe)


def _kubeadm_volumes(parts: Parts) -> list[Object]:
    mounts = {kubeadm.CONFIG_DIR: kubeadm.CONFIG_DIR, **parts.mounts}.items()
    return [
        {"name": f"schedpatch-{index}", **kubeadm.volume(source, path)}
        for index, (path, source) in enumerate(mounts)
    ]


def _kind(parts: Parts) -> list[Object]:
    sources = {kubeadm.CONFIG_DIR: "./schedpatch", **{source: source for source in parts.mounts.values()}}
    mounts = [
        {"hostPath": source, "containerPath": path, "readOnly": True} for path, source in sources.items()
    ]
    # With no apiVersion, kind converts the patch for whichever kubeadm API it uses.
    scheduler = {"extraArgs": parts.flags, "extraVolumes": _kubeadm_volumes(parts)}
    cluster = {
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "nodes": [{"role": "control-plane", "extraMounts": mounts}],
        "kubeadmConfigPatches": [documents.dump({"kind": "ClusterConfiguration", "scheduler": scheduler})],
    }
    return [parts.config, cluster]


def _cluster_api(parts: Parts) -> list[Object]:
    file = {"path": parts.flags["config"], "permissions": "0600", "content": parts.text}
    arguments = [{"name": name, "value": value} for name, value in parts.flags.items()]
    scheduler = {"extraArgs": arguments, "extraVolumes": _kubeadm_volumes(parts)}
    return [
        {"spec": {"kubeadmConfigSpec": {"files": [file], "clusterConfiguration": {"scheduler": scheduler}}}}
    ]


def _beyond_cluster_api(parts: Parts) -> Iterator[str]:
    if len(parts.text) > CLUSTER_API_FILE_LIMIT:
        yield f"a config of {len(parts.text):,} characters, since its limit is {CLUSTER_API_FILE_LIMIT:,}"
    if any(each in text for text in (parts.text, *parts.flags.values()) for each in ("{{", "{%", "{#")):
        yield "a value that cloud-init would run as a template"


TALOS = Platform(
    "Talos",
    "For Talos 1.14 and later: patch each control-plane node's machine config with this.\n"
    "A machine config that has cluster.scheduler takes only --format talos-legacy.",
    _talos,
    own_flags=(NO_PROFILING,),
    since=25,
    takes=("flags", "image"),
    objections=_flags_that_talos_sets,
)
TALOS_LEGACY = Platform(
    "Talos",
    "For Talos 1.6 to 1.13, or a machine config with no KubeSchedulerConfig document: patch each\n"
    "control-plane node's machine config with this.",
    _talos_legacy,
    own_flags=(NO_PROFILING,),
    since=25,
    takes=("flags", "image", "mounts"),
    objections=_flags_that_talos_sets,
)
K0S = Platform(
    "k0s",
    "Save the first document as {file} on every controller, readable by the user kube-scheduler.\n"
    "Merge the second into the ClusterConfig, and restart the controllers one at a time.",
    _k0s,
    file="/etc/k0s/scheduler.yaml",
    kubeconfig="/var/lib/k0s/pki/scheduler.conf",
    own_flags=(NO_PROFILING,),
    takes=("flags", "files"),
)
MICROK8S = Platform(
    "MicroK8s",
    "On each control-plane node in turn, save this as {file},\n"
    "add the flags below to /var/snap/microk8s/current/args/kube-scheduler, one a line, and run\n"
    "`snap restart microk8s.daemon-kubelite`. That restarts the API server and the kubelet too.\n"
    "--config=${{SNAP_DATA}}/args/scheduler.yaml\n{flags}",
    lambda parts: [parts.config],
    file="/var/snap/microk8s/current/args/scheduler.yaml",
    kubeconfig="/var/snap/microk8s/current/credentials/scheduler.config",
    own_flags=(NO_PROFILING, ("leader-elect-lease-duration", "60s"), ("leader-elect-renew-deadline", "30s")),
    takes=("flags", "files"),
    objections=_flags_that_a_shell_would_change,
)
RKE1 = Platform(
    "RKE1",
    "Save the first document as {file} on every control-plane node.\n"
    "Merge the second into cluster.yml, and run `rke up`.",
    lambda parts: [parts.config, {"services": {"scheduler": {"extra_args": parts.flags}}}],
    file="/etc/kubernetes/scheduler.yaml",
    kubeconfig="/etc/kubernetes/ssl/kubecfg-kube-scheduler.yaml",
    own_flags=(NO_PROFILING,),
    takes=("flags",),
)
KIND = Platform(
    "kind",
    "Save the first document as schedpatch/config.yaml, and give the second to\n"
    "`kind create cluster --config`. Every control-plane node needs the mount.",
    _kind,
    file=f"{kubeadm.CONFIG_DIR}/config.yaml",
    takes=("flags", "mounts"),
)
CLUSTER_API = Platform(
    "Cluster API",
    "Merge this into the KubeadmControlPlane, adding to its lists. That replaces every control-plane\n"
    "machine. This is the form of v1beta2. In v1beta1, extraArgs is a map of names to values.",
    _cluster_api,
    file=f"{kubeadm.CONFIG_DIR}/config.yaml",
    takes=("flags", "mounts"),
    objections=_beyond_cluster_api,
    instead="Leave that out, or put the output of --format config in a Secret that contentFrom names.",
)


def _detected(
    platform: Platform, markers: Callable[[Host], tuple[str, ...]], program: str, **more: Platform
) -> Distro:
    name = platform.title.lower()

    def detect(host: Host) -> Detection | None:
        if not (evidence := markers(host)):
            return None
        message = f"this is a {platform.title} node, whose scheduler schedpatch does not manage"
        render = command("render", PATCHES, "--format", name, "--kube-version", VERSION)
        refused = Finding(
            "error", "unsupported", message, remedy=advise("For its own settings, run: {}", render)
        )
        return Detection(name, evidence, any(host.system.processes(program)), refused)

    return Distro((name,), detect, platform.target, {name: platform, **more})


def _existing_paths(*paths: str) -> Callable[[Host], tuple[str, ...]]:
    return lambda host: tuple(filter(host.exists, paths))


def _talos_markers(host: Host) -> tuple[str, ...]:
    release = unit_file.assignments(host.text("/etc/os-release"))
    return ("/etc/os-release",) if release.get("ID") == "talos" else ()


KUBEADM_FORMATS = {"kind": KIND, "cluster-api": CLUSTER_API}
DISTROS = (
    _detected(K0S, _existing_paths("/var/lib/k0s", "/etc/k0s/k0s.yaml"), "k0s"),
    _detected(MICROK8S, _existing_paths("/var/snap/microk8s/current/args/kube-scheduler"), "kubelite"),
    _detected(TALOS, _talos_markers, "kubelet", **{"talos-legacy": TALOS_LEGACY}),
    _detected(RKE1, _existing_paths("/etc/kubernetes/ssl/kubecfg-kube-scheduler.yaml"), "dockerd"),
)
