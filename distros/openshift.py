"""OpenShift: operators own the node's files, so the change is made with API objects."""

import ipaddress
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from schedpatch.config import documents
from schedpatch.config.compose import compose, compose_policy
from schedpatch.host import Host
from schedpatch.model import (
    POLICY_FILE,
    Finding,
    KubeVersion,
    Patch,
    Rendering,
    Target,
    advise,
    command,
    refusal,
)
from schedpatch.model.remedies import PATCHES, VERSION
from schedpatch.wiring import formats
from schedpatch.wiring.protocol import Detection, Distro
from schedpatch.wiring.service import unit_file

MARKERS = ("/etc/kubernetes/manifests/kube-scheduler-pod.yaml", "/etc/kubernetes/static-pod-resources")
MINOR_OFFSET = 13
"""OpenShift 4.N is Kubernetes 1.(N+13)."""
LAST_WITH_POLICY = 9 + MINOR_OFFSET
OPERATOR_NAMESPACE = "openshift-secondary-scheduler-operator"
SCHEDULER_NAME = "schedpatch-scheduler"
IMAGE = "registry.k8s.io/scheduler-plugins/kube-scheduler"
# The operator runs /bin/kube-scheduler, which these releases have and the stock image lacks.
# So does v0.29.7, the only one published for 1.29.
IMAGE_PATCH_LEVELS = {23: 10, 24: 9, 25: 12, 26: 7, 27: 8, 28: 9, 30: 12, 31: 8, 32: 7, 33: 5, 34: 7}

Object = dict[str, Any]


def detect(host: Host) -> Detection | None:
    evidence = tuple(filter(host.exists, MARKERS))
    if not evidence:
        return None
    release = unit_file.assignments(host.text("/etc/os-release")).get("OPENSHIFT_VERSION", "")
    minor = release.removeprefix("4.").partition(".")[0]
    version = int(minor) + MINOR_OFFSET if minor.isdecimal() else None
    message = f"this is OpenShift {release}".strip() + ", whose operators would overwrite an edit to the node"
    options = ("--format", "openshift", "--kube-version", f"1.{version}" if version else VERSION)
    remedy = advise("{} | oc apply -f -", command("render", PATCHES, *options))
    if version and version > LAST_WITH_POLICY and version not in IMAGE_PATCH_LEVELS:
        remedy = (
            f"Use the render command, with {' '.join(options)} and an --image that has /bin/kube-scheduler."
        )
    refused = Finding("error", "unsupported", message, remedy=remedy)
    return Detection("openshift", evidence, host.live, refused)


def target(version: KubeVersion) -> Target:
    return Target(version, "/etc/kubernetes", kubeconfig=None)


def objects(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    build = _policy if target.version.minor <= LAST_WITH_POLICY else _secondary_scheduler
    comment, items, rendering = build(target, patches)
    return f"# {comment}\n" + "---\n".join(map(documents.dump, items)), rendering


def _policy(target: Target, patches: Sequence[Patch]) -> tuple[str, list[Object], Rendering]:
    rendering = compose_policy(target, patches)
    formats.require_expressible(rendering, "OpenShift's scheduler Policy")
    policy = _configmap("openshift-config", "scheduler-policy", {"policy.cfg": rendering.files[POLICY_FILE]})
    spec = {"policy": {"name": "scheduler-policy"}}
    setting = _object("config.openshift.io/v1", "Scheduler", {"name": "cluster"}, spec=spec)
    comment = "A cluster has one Policy: if yours has one already, pass it in with -f."
    return comment, [policy, setting], rendering


def _secondary_scheduler(target: Target, patches: Sequence[Patch]) -> tuple[str, list[Object], Rendering]:
    rendering = compose(target, target.base, patches)
    needs = rendering.needs
    # On the pod network, Service names resolve as they are.
    plain = replace(rendering, needs=replace(needs, image=None, cluster_dns=False))
    formats.require_expressible(plain, "OpenShift's secondary scheduler")
    for url in (extender["urlPrefix"] for extender in rendering.extenders):
        if _is_loopback(urlsplit(url).hostname or ""):
            message = f"the secondary scheduler uses the pod network, so {url} is its own pod, not the node"
            remedy = "Give --extender the URL of the extender's Service."
            raise refusal("loopback-extender", message, remedy=remedy)

    config = formats.config_of(rendering, "openshift")
    # With the default's name or Lease it would contend with the cluster's own scheduler.
    config["leaderElection"] = {"leaderElect": False}
    profiles = config.setdefault("profiles", [{}])
    for profile in profiles:
        if profile.get("schedulerName", "default-scheduler") == "default-scheduler":
            profile["schedulerName"] = SCHEDULER_NAME
    spec = {
        "managementState": "Managed",
        "schedulerConfig": "schedpatch-config",
        "schedulerImage": needs.image.ref if needs.image else _image(target.version),
    }
    metadata = {"name": "cluster", "namespace": OPERATOR_NAMESPACE}
    scheduler = _object("operator.openshift.io/v1", "SecondaryScheduler", metadata, spec=spec)
    names = " or ".join(ascii(profile["schedulerName"]) for profile in profiles)
    comment = (
        f"Needs the Secondary Scheduler Operator. It places only pods whose spec.schedulerName is {names}."
    )
    configmap = _configmap(OPERATOR_NAMESPACE, "schedpatch-config", {"config.yaml": documents.dump(config)})
    return comment, [configmap, scheduler], rendering


def _image(version: KubeVersion) -> str:
    if version.minor not in IMAGE_PATCH_LEVELS:
        message = f"no published image for 1.{version.minor} is known to have /bin/kube-scheduler"
        raise refusal("image-needed", message, remedy="Name one that does with --image.")
    return f"{IMAGE}:v0.{version.minor}.{IMAGE_PATCH_LEVELS[version.minor]}"


def _is_loopback(name: str) -> bool:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        return name.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


def _configmap(namespace: str, name: str, data: dict[str, str]) -> Object:
    return _object("v1", "ConfigMap", {"name": name, "namespace": namespace}, data=data)


def _object(api: str, kind: str, metadata: dict[str, str], **body: object) -> Object:
    return {"apiVersion": api, "kind": kind, "metadata": metadata, **body}


DISTRO = Distro(("openshift",), detect, target, {"openshift": objects})
