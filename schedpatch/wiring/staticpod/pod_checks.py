"""Checks for what would make the kubelet reject a scheduler pod, or never start it."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from schedpatch.config import documents
from schedpatch.config.tables import flags
from schedpatch.config.tables.versions import is_stock
from schedpatch.host import Host
from schedpatch.model import Code, Finding, Refused
from schedpatch.wiring.staticpod.pod import Pod, host_path_of

DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
API_VOLUMES = ("configMap", "secret", "projected", "persistentVolumeClaim")


def pod_faults(host: Host, pod: Pod, manifest: str) -> list[Finding]:
    problems = [*_structure_problems(pod), *(p for v in pod.volumes for p in volume_problems(host, v))]
    return [Finding("error", code, message, manifest, remedy) for code, message, remedy in problems]


def _structure_problems(pod: Pod) -> Iterator[tuple[Code, str, str]]:
    if not pod.image:
        yield "invalid-pod", "the scheduler container has no image", "Give it one."
    for word in flags.invalid_tokens(pod.scheduler_args) if is_stock(pod.image) else ():
        message = f"{documents.quote(word.partition('=')[0])} is not a flag, so the scheduler exits at once"
        yield "bad-flag", message, "Write each flag as one item, like --name=value."
    for label, values in (
        ("volume name", [volume.get("name") for volume in pod.volumes]),
        ("mountPath", [mount.get("mountPath") for mount in pod.mounts]),
    ):
        for value, count in Counter(values).items():
            if value is None:
                yield "invalid-pod", f"a {label} is missing", "Add it."
            elif count > 1:
                yield "invalid-pod", f"{label} {value} is used {count} times", "Keep one of them."
    for mount in pod.mounts:
        if not pod.volume_of(mount):
            message = f"mount {mount.get('name')} names no volume"
            yield "invalid-pod", message, "Add the volume, or drop the mount."


def volume_problems(host: Host, volume: dict[str, Any]) -> Iterator[tuple[Code, str, str]]:
    name = volume.get("name") or ""
    if name and not DNS_LABEL.fullmatch(name):
        message = f"volume name {name} is not a DNS label, so the kubelet rejects the whole manifest"
        label = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")[:63]
        yield "volume-name", message, f"Rename it and its mount to {label}."
    if kind := next((kind for kind in API_VOLUMES if kind in volume), None):
        yield "invalid-pod", f"volume {name} is a {kind}, which a static pod cannot use", "Use a hostPath."
    if not (path := host_path_of(volume)):
        return
    kind = volume["hostPath"].get("type") or ""
    if ".." in path.split("/"):
        yield "invalid-pod", f"volume {name} has `..` in its path", "Write the path in full."
    elif kind.startswith("Directory") and host.is_file(path):
        yield "volume-type", f"volume {name} is {kind}, but {path} is a file", "Set its type to File."
    elif kind.startswith("File") and host.is_dir(path):
        yield "volume-type", f"volume {name} is {kind}, but {path} is a directory", "Put the file there."
    elif kind in ("File", "Directory") and not host.exists(path):
        yield "volume-missing", f"volume {name} needs {path}, which does not exist", "Restore it."


def duplicate_manifests(host: Host, pod: Pod, manifest: str) -> list[Finding]:
    """Return an error for each other file in the static-pod folder that defines the same pod."""
    folder = posixpath.dirname(manifest)
    message = (
        f"holds the same pod as {manifest}. The kubelet loads every file here, whatever its ending, "
        "and the one that sorts last wins"
    )
    return [
        Finding("error", "shadowed", message, path, f"Move it out of {folder}, for example to /root.")
        for path in host.entries(folder)
        if path != manifest and _pod_identity_in(host, path, pod.identity[1]) == pod.identity
    ]


def _pod_identity_in(host: Host, path: str, name: str) -> tuple[str, str] | None:
    """Return the namespace and name of the pod in a file. Files that never mention `name` are not parsed."""
    try:
        source = None if path.rpartition("/")[2].startswith(".") else host.source(path)
        return Pod(documents.load(source)).identity if source and name in source.text else None
    except (Refused, KeyError, TypeError, AttributeError):
        return None
