"""Adding schedpatch's flags and mounts to a pod, and removing them again. No file is touched.

The values that they replace are kept in an annotation. That record changes with the manifest in one write,
outlives the state folder, and disappears when an upgrade writes a new manifest.
"""

import contextlib
import copy
import json
import posixpath
from collections.abc import Collection
from dataclasses import asdict
from typing import Any

import msgspec

from schedpatch.config.tables import flags
from schedpatch.config.tables.versions import full_image_name, same_image
from schedpatch.model import CONFIG_FILES, Displaced, LaunchRequirements, Swap, digest
from schedpatch.wiring.staticpod import probes
from schedpatch.wiring.staticpod.pod import Pod, host_path_of

PREFIX = "schedpatch.io/"
DIGEST = PREFIX + "config-digest"
DISPLACED = PREFIX + "displaced"
HANDOVER = PREFIX + "handover"
VOLUME = "schedpatch"
CLUSTER_DNS = "ClusterFirstWithHostNet"
PATH_FLAGS = ("config", "policy-config-file")


def wire(
    unwired: Pod, needs: LaunchRequirements, config_dir: str, broken_mounts: Collection[str] = ()
) -> Pod:
    """Return a copy of `unwired` that meets `needs`, without the mounts at the paths `broken_mounts`."""
    pod = Pod(copy.deepcopy(unwired.data))
    removed_mounts = tuple(mount for mount in pod.mounts if mount.get("mountPath") in broken_mounts)
    removed_volumes = _unmount(pod, removed_mounts)
    if pod.host_path(config_dir) != config_dir:
        is_taken = any(volume.get("name") == VOLUME for volume in pod.volumes)
        _mount(pod, _volume_name(VOLUME, config_dir) if is_taken else VOLUME, config_dir, "DirectoryOrCreate")
    added = []
    for path, source in (needs.mounts | {path: path for path in needs.files}).items():
        if pod.host_path(path) != source:
            added.append(path)
            _mount(pod, _volume_name(VOLUME, path), path, "File" if path in needs.files else None, source)

    fields = probes.field_changes(unwired, needs.applied_to(unwired.flags))
    fields = {"uid": None, **fields}  # With a fixed uid, the kubelet would not restart the pod.
    if needs.cluster_dns:
        fields["dnsPolicy"] = CLUSTER_DNS
    if image := needs.image:
        fields["image"] = image.ref
        if image.binary and pod.binary_index == 0:
            fields["binary"] = image.binary
        if image.needs_root and pod.user is None:
            fields["runAsUser"] = 0
    swaps = {name: Swap(value, _get_field(pod, name)) for name, value in fields.items()}
    swaps = {name: swap for name, swap in swaps.items() if swap.ours != swap.theirs}
    for name, swap in swaps.items():
        _set_field(pod, name, swap.ours)

    flag_swaps = {}
    for name, value in needs.flags.items():
        change = set_flag(pod, name, value)
        # Our own path needs no record: it is recognised wherever it stands.
        if change and (change.theirs is not None or name not in PATH_FLAGS):
            flag_swaps[name] = change
    displaced = Displaced(flag_swaps, swaps, tuple(added), removed_mounts, removed_volumes)
    record = {key: value for key, value in asdict(displaced).items() if value}
    annotations = {DIGEST: needs.digest} | ({DISPLACED: json.dumps(record)} if record else {})
    pod.metadata["annotations"] = pod.annotations | annotations
    return pod


def unwire(wired: Pod, displaced: Displaced, config_dir: str) -> Pod:
    """Return a copy of `wired` without schedpatch's changes. A value that was edited since is kept."""
    pod = Pod(copy.deepcopy(wired.data))
    config_files = [f"{config_dir}/{name}" for name in CONFIG_FILES]
    for name, swap in displaced.flags.items():
        _restore_flag(pod, name, swap)
    for flag in reversed(flags.scan(pod.scheduler_args)):
        if flag.name in PATH_FLAGS and flag.value in config_files:
            _replace_flag(pod, flag, None)

    def is_ours(mount: dict[str, Any]) -> bool:
        return (
            mount.get("name") == _volume_name(VOLUME, mount.get("mountPath") or "")
            or host_path_of(pod.volume_of(mount)) in (config_dir, *config_files)
            or mount.get("mountPath") in displaced.added_mounts
        )

    _unmount(pod, [mount for mount in pod.mounts if is_ours(mount)])
    _extend(pod.container, "volumeMounts", [m for m in displaced.removed_mounts if m not in pod.mounts])
    _extend(pod.spec, "volumes", [v for v in displaced.removed_volumes if v not in pod.volumes])
    if pod.data != wired.data:
        pod.metadata.pop("uid", None)
    for name, swap in displaced.fields.items():
        now = _get_field(wired, name)
        if now == swap.ours or (name == "image" and same_image(now, str(swap.ours))):
            _set_field(pod, name, swap.theirs)
    if any(str(key).startswith(PREFIX) for key in pod.annotations):
        theirs = {key: value for key, value in pod.annotations.items() if not str(key).startswith(PREFIX)}
        if list(wired.metadata)[-1] == "annotations":  # Keep them last, after the restored uid.
            del pod.metadata["annotations"]
        _set_or_remove(pod.metadata, "annotations", theirs or None)
    return pod


def displaced_in(pod: Pod) -> Displaced | None:
    """Return the record that `wire` left, or None if it is missing or damaged."""
    if DIGEST in pod.annotations:
        with contextlib.suppress(ValueError, TypeError):
            return msgspec.convert(json.loads(pod.annotations.get(DISPLACED, "{}")), Displaced)
    return None


def runs_same_scheduler(one: Pod, other: Pod, paths: Collection[str]) -> bool:
    """Return whether two pods run the same scheduler, however their manifests are written."""

    def essentials(pod: Pod) -> object:
        fields = [_get_field(pod, name) for name in ("binary", "dnsPolicy", "runAsUser")]
        return pod.flags, full_image_name(pod.image or ""), fields, [pod.host_path(path) for path in paths]

    return essentials(one) == essentials(other)


def for_handover(pod: Pod, token: str) -> Pod:
    """Return a copy that runs the same scheduler, but that the kubelet treats as a different pod."""
    copied = Pod(copy.deepcopy(pod.data))
    copied.metadata.pop("uid", None)
    copied.metadata["annotations"] = copied.annotations | {HANDOVER: token}
    return copied


def mount_file(pod: Pod, path: str, prefix: str) -> None:
    _mount(pod, _volume_name(prefix, path), path, "File")


def _volume_name(prefix: str, path: str) -> str:
    return f"{prefix}-{digest(path.encode(errors='replace'))[:8]}"


def _mount(pod: Pod, name: str, path: str, kind: str | None, source: str | None = None) -> None:
    host_path = {"path": source or path} | ({"type": kind} if kind else {})
    _extend(pod.container, "volumeMounts", [{"mountPath": path, "name": name, "readOnly": True}])
    _extend(pod.spec, "volumes", [{"hostPath": host_path, "name": name}])


def _unmount(pod: Pod, mounts: Collection[dict[str, Any]]) -> tuple[dict[str, Any], ...]:
    """Remove `mounts`, and remove and return the volumes that only they used."""
    if not mounts:
        return ()
    kept = [mount for mount in pod.mounts if mount not in mounts]
    _set_or_remove(pod.container, "volumeMounts", kept or None)
    containers = (*pod.spec["containers"], *(pod.spec.get("initContainers") or ()))
    in_use = {mount.get("name") for each in containers for mount in each.get("volumeMounts") or ()}
    unused = {mount.get("name") for mount in mounts} - in_use
    volumes = tuple(volume for volume in pod.volumes if volume.get("name") in unused)
    _set_or_remove(pod.spec, "volumes", [volume for volume in pod.volumes if volume not in volumes] or None)
    return volumes


def _occurrences(pod: Pod, name: str) -> list[flags.Flag]:
    return [flag for flag in flags.scan(pod.scheduler_args) if flag.name == name]


def set_flag(pod: Pod, name: str, value: str | None) -> Swap | None:
    if pod.flags.get(name) == value:
        return None
    present = _occurrences(pod, name)
    if value is None:
        for flag in reversed(present):
            _replace_flag(pod, flag, None)
        return Swap(None, present[-1].value)
    value = value.replace("$", "$$")
    if present and name != "feature-gates":  # Gates add up, so ours go after theirs.
        _replace_flag(pod, present[-1], value)
        return Swap(value, present[-1].value)
    _append_flag(pod, name, value)
    return Swap(value, None)


def _restore_flag(pod: Pod, name: str, swap: Swap) -> None:
    present = _occurrences(pod, name)
    theirs = None if swap.theirs is None else str(swap.theirs)
    if ours := [flag for flag in present if flag.value == swap.ours]:
        # Another patcher that missed its flag may have added it again.
        is_restored = [flag.value for flag in present if flag is not ours[-1]][-1:] == [theirs]
        _replace_flag(pod, ours[-1], None if is_restored else theirs)
    elif swap.ours is None and theirs is not None and not present:
        _append_flag(pod, name, theirs)


def _append_flag(pod: Pod, name: str, value: str) -> None:
    _extend(pod.container, "args" if pod.container.get("args") else "command", [f"--{name}={value}"])


def _replace_flag(pod: Pod, flag: flags.Flag, value: str | None) -> None:
    """Change a flag's value, keeping its style, or remove the flag if `value` is None."""
    first = pod.binary_index + 1 + flag.index
    if value is None:
        for index in reversed(range(first, first + flag.width)):
            _set_word(pod, index, None)
    elif flag.width == 2:
        _set_word(pod, first + 1, value)
    else:
        _set_word(pod, first, f"--{flag.name}={value}")


def _set_word(pod: Pod, index: int, word: str | None) -> None:
    in_command = len(pod.container.get("command") or ())
    key, index = ("command", index) if index < in_command else ("args", index - in_command)
    pod.container[key][index : index + 1] = [] if word is None else [word]


def _get_field(pod: Pod, name: str) -> Any:
    if name == "binary":
        return pod.argv[pod.binary_index] if pod.binary_index >= 0 else None
    return _parent_mapping(pod, name).get(name.rpartition(".")[2])


def _set_field(pod: Pod, name: str, value: str | int | None) -> None:
    if name == "binary":
        _set_word(pod, pod.binary_index, str(value or posixpath.basename(pod.argv[pod.binary_index])))
        return
    mapping = _parent_mapping(pod, name)
    _set_or_remove(mapping, name.rpartition(".")[2], value)
    if name == "runAsUser":
        _set_or_remove(pod.container, "securityContext", mapping or None)


def _parent_mapping(pod: Pod, name: str) -> dict[str, Any]:
    if "." in name:
        return probes.parent_mapping(pod, name)
    security = pod.container.get("securityContext") or {}
    return {"image": pod.container, "dnsPolicy": pod.spec, "uid": pod.metadata}.get(name, security)


def _set_or_remove(mapping: dict[str, Any], key: str, value: Any) -> None:
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def _extend(mapping: dict[str, Any], key: str, items: list[Any]) -> None:
    if items:
        mapping[key] = [*(mapping.get(key) or ()), *items]
