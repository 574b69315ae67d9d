"""kubeadm, and the tools that are built on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from schedpatch.config import documents
from schedpatch.config.compose import compose
from schedpatch.config.documents.wrappers import KUBESPRAY, KUBESPRAY_REST, NO_CONFIG
from schedpatch.host import Host
from schedpatch.model import Finding, KubeVersion, Patch, Rendering, Target
from schedpatch.wiring import formats
from schedpatch.wiring.protocol import Detection, Distro
from schedpatch.wiring.staticpod import kubelet
from schedpatch.wiring.staticpod.pod_edit import CLUSTER_DNS
from schedpatch.wiring.staticpod.wiring import PodLayout, StaticPod

CONFIG_DIR = "/etc/kubernetes/schedpatch"
KUBECONFIG = "/etc/kubernetes/scheduler.conf"
DERIVED_DISTROS = {
    "kubespray": "/etc/kubernetes/kubelet.env",
    "kind": "/kind/kubeadm.conf",
    "minikube": "/var/tmp/minikube/kubeadm.yaml",
}
PATCHES_DIR, PATCHES_SINCE = "/etc/kubernetes/patches", 19
SETTINGS_FILES = ("/etc/kubernetes/kubeadm-config.yaml", DERIVED_DISTROS["kind"], DERIVED_DISTROS["minikube"])
SETTINGS_API_SINCE = {31: "v1beta4", 22: "v1beta3", 15: "v1beta2"}
WORKER = Finding(
    "error",
    "not-control-plane",
    "this looks like a worker node: it has a kubelet and no scheduler manifest",
    remedy="Run schedpatch on a control-plane node. EKS, AKS and GKE have none, but each has a setting of "
    "its own, which the render command gives with --distro eks, aks or gke.",
)


def detect(host: Host) -> Detection | None:
    settings = kubelet.settings(host)
    running = kubelet.process(host.system) is not None
    if settings.manifests.endswith("/agent/pod-manifests"):  # That kubelet is RKE2's.
        settings = replace(settings, manifests=kubelet.DEFAULT_MANIFESTS, manifests_source=None)
        running = False
    usual = [f"{settings.manifests}/kube-scheduler.{ending}" for ending in ("yaml", "yml", "json")]
    manifest = next(filter(host.is_file, (settings.manifests, *usual)), usual[0])
    if not host.exists(manifest) and not host.exists(KUBECONFIG):
        signs = tuple(filter(host.exists, ("/etc/kubernetes/kubelet.conf", kubelet.DEFAULT_CONFIG)))
        return Detection("kubeadm", signs, running, WORKER, weak_evidence=True) if signs else None

    name = next((name for name, marker in DERIVED_DISTROS.items() if host.exists(marker)), "kubeadm")
    evidence = tuple(filter(host.exists, (manifest, KUBECONFIG, *DERIVED_DISTROS.values())))
    render_format = "kubespray" if name == "kubespray" else "kubeadm"
    layout = PodLayout(
        distro=name,
        evidence=(*evidence, f"static-pod folder from {settings.manifests_source or 'the usual default'}"),
        manifest=manifest,
        config_dir=CONFIG_DIR,
        persistence_note="An upgrade rewrites the manifest; the agent or schedpatch-repair.service "
        f"re-applies, or see render --format {render_format}.",
        admin_kubeconfigs=("/etc/kubernetes/admin.conf", "/etc/kubernetes/super-admin.conf"),
        regenerators=("kubeadm",),
        settings_files=(*SETTINGS_FILES, *host.entries(PATCHES_DIR)),
        settings_configmap="kubeadm-config",
    )
    wire = partial(StaticPod, host, layout, settings)
    return Detection(name, evidence, running, wire, weak_evidence=not host.exists(manifest))


def target(version: KubeVersion) -> Target:
    closed_port = {"port": "0"} if 18 <= version.minor <= 22 else {}
    flags = {"kubeconfig": KUBECONFIG, "leader-elect": "true"} | closed_port
    return Target(version, CONFIG_DIR, KUBECONFIG, flags)


def cluster_configuration(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    api = next((api for since, api in SETTINGS_API_SINCE.items() if target.version.minor >= since), None)
    if api is None:
        raise formats.unsupported("the kubeadm format starts at 1.15", "Use the apply command.")
    rendering = compose(target, target.base, patches)
    formats.require_expressible(
        rendering, "kubeadm's settings", flags=True, files=True, instead="kubeadm-patches"
    )
    args = formats.flags_of(rendering)
    scheduler = {
        "extraArgs": [{"name": name, "value": args[name]} for name in args] if api == "v1beta4" else args,
        "extraVolumes": [CONFIG_VOLUME, *_file_volumes(rendering)],
    }
    settings = {"apiVersion": f"kubeadm.k8s.io/{api}", "kind": "ClusterConfiguration", "scheduler": scheduler}
    comment = (
        "# Merge `scheduler` into ConfigMap kube-system/kubeadm-config. kubeadm does not copy the config:\n"
        f"# every control-plane node needs it in {CONFIG_DIR} first, from `schedpatch apply` or `render`.\n"
        f"{NO_CONFIG}\n"
    )
    return comment + documents.dump(settings), rendering


def patch_file(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    """Render a kubeadm patch. Flags go in `args`, since patching `command` would replace kubeadm's own."""
    if target.version.minor < PATCHES_SINCE:
        raise formats.unsupported(f"kubeadm takes patches from 1.{PATCHES_SINCE}", "Use --format kubeadm.")
    rendering = compose(target, target.base, patches)
    image, flags = rendering.needs.image, formats.flags_of(rendering)
    volumes = [CONFIG_VOLUME, *_file_volumes(rendering)]
    container: dict[str, Any] = {
        "args": [f"--{name}={value}".replace("$", "$$") for name, value in flags.items()],
        "volumeMounts": [_without(each, "hostPath", "pathType") for each in volumes],
    }
    container |= {"image": image.ref} if image else {}
    container |= {"securityContext": {"runAsUser": 0}} if image and image.needs_root else {}
    spec: dict[str, Any] = {"volumes": [_pod_volume(each) for each in volumes]}
    spec |= {"dnsPolicy": CLUSTER_DNS} if rendering.needs.cluster_dns else {}
    kind = "strategic"
    patch: object = {"spec": {"containers": [{"name": "kube-scheduler", **container}], **spec}}
    if image and image.binary not in (None, "kube-scheduler", "/bin/kube-scheduler"):
        binary = {"op": "replace", "path": "/spec/containers/0/command/0", "value": image.binary}
        kind = "json"
        patch = [*_add_operations("/spec/containers/0", container), *_add_operations("/spec", spec), binary]
    comment = (
        f"# Save as {PATCHES_DIR}/kube-scheduler-schedpatch+{kind}.yaml, and give that folder to every\n"
        "# kubeadm init, join and upgrade, as --patches. kubeadm copies no config:\n"
        f"# every control-plane node needs it in {CONFIG_DIR} first, from `schedpatch apply` or `render`.\n"
        f"{NO_CONFIG}\n"
    )
    return comment + documents.dump(patch), rendering


def _pod_volume(extra: dict[str, Any]) -> dict[str, Any]:
    kind = {"type": extra["pathType"]} if "pathType" in extra else {}
    return {"name": extra["name"], "hostPath": {"path": extra["hostPath"], **kind}}


def _add_operations(path: str, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for key, value in fields.items():
        if key in ("volumes", "volumeMounts"):
            yield from ({"op": "add", "path": f"{path}/{key}/-", "value": each} for each in value)
        else:
            yield {"op": "add", "path": f"{path}/{key}", "value": value}


def kubespray_variables(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    rendering = compose(target, target.base, patches)
    formats.require_expressible(rendering, "kubespray's variables", flags=True, files=True)
    config = formats.config_of(rendering, "kubespray")
    del config["clientConnection"]["kubeconfig"]
    variables: dict[str, Any] = {}
    for name, (*parents, key) in sorted(KUBESPRAY.items(), key=lambda each: -len(each[1])):
        variables[name] = (documents.dig(config, *parents) or {}).pop(key, None)
    variables |= {
        KUBESPRAY_REST: _without(config, "apiVersion", "kind"),
        "kube_kubeadm_scheduler_extra_args": _without(formats.flags_of(rendering), "config"),
        "scheduler_extra_volumes": _file_volumes(rendering),
    }
    text = documents.dump({name: value for name, value in variables.items() if value})
    if delimiter := next((each for each in ("{{", "{%", "{#") if each in text), None):
        message = f"a value holds {delimiter}, which Ansible would run as a template"
        raise formats.unsupported(message, "Change that value, or use the apply command.")
    return "# For group_vars/k8s_cluster/k8s-cluster.yml\n" + text, rendering


def _without(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _file_volumes(rendering: Rendering) -> list[dict[str, Any]]:
    volumes = [volume(path, path, pathType="File") for path in rendering.needs.files]
    volumes += [volume(source, path) for path, source in rendering.needs.mounts.items()]
    return [{"name": f"schedpatch-{index}", **each} for index, each in enumerate(volumes)]


def volume(host_path: str, mount_path: str, **extra: str) -> dict[str, Any]:
    return {"hostPath": host_path, "mountPath": mount_path, "readOnly": True, **extra}


CONFIG_VOLUME = {"name": "schedpatch", **volume(CONFIG_DIR, CONFIG_DIR, pathType="DirectoryOrCreate")}
FORMATS = {"kubeadm": cluster_configuration, "kubeadm-patches": patch_file, "kubespray": kubespray_variables}
DISTRO = Distro(("kubeadm", *DERIVED_DISTROS, "cluster-api"), detect, target, FORMATS)
