"""A scheduler's static pod, as data."""

import posixpath
from dataclasses import dataclass
from typing import Any

from schedpatch.config.tables import flags
from schedpatch.model import Refused, refusal
from schedpatch.wiring import yaml_edit

BINARY_NAMES = ("kube-scheduler", "scheduler")
SHELLS = ("sh", "bash", "ash", "dash")
RESTORE_REMEDY = (
    "Restore it, or have the distro write it afresh: `kubeadm init phase control-plane scheduler` on "
    "kubeadm, or a restart of rke2-server or kops-configuration."
)


def is_within(path: str, folder: str) -> bool:
    return f"{posixpath.normpath(path)}/".startswith(posixpath.normpath(folder).rstrip("/") + "/")


@dataclass(frozen=True)
class Pod:
    data: dict[str, Any]

    @classmethod
    def parse(cls, content: bytes | None, path: str) -> "Pod":
        """Read a manifest, refusing one whose scheduler cannot be found or safely edited."""
        if content is None:
            message = "the scheduler's manifest is missing"
            raise refusal("no-manifest", message, where=path, remedy=RESTORE_REMEDY)
        data = yaml_edit.read(content, path)
        if data is None:
            raise _malformed(path, "is empty")
        if not isinstance(data, dict) or data.get("kind") != "Pod":
            raise _malformed(path, "is not a Pod manifest")
        _require_shape(data, _SHAPE, path, "")
        if not (data.get("metadata") or {}).get("name"):
            raise _malformed(path, "has no metadata.name")
        if not (data.get("spec") or {}).get("containers"):
            raise _malformed(path, "has no spec.containers")
        pod = cls(data)
        if not pod.container.get("name"):
            raise _malformed(path, "gives the scheduler's container no name")
        if not pod.argv:
            raise _malformed(path, "gives the scheduler no command")
        if pod.binary_index == 0 and posixpath.basename(pod.argv[0]) in SHELLS:
            message = "starts the scheduler from a shell script, whose flags cannot be edited safely"
            remedy = "List the binary and each flag as separate items of `command`."
            raise refusal("shell-command", message, where=path, remedy=remedy)
        return pod

    @property
    def metadata(self) -> dict[str, Any]:
        return self.data["metadata"]  # type: ignore[no-any-return]

    @property
    def spec(self) -> dict[str, Any]:
        return self.data["spec"]  # type: ignore[no-any-return]

    @property
    def identity(self) -> tuple[str, str]:
        return self.metadata.get("namespace") or "default", self.metadata["name"]

    @property
    def annotations(self) -> dict[str, Any]:
        return self.metadata.get("annotations") or {}

    @property
    def container(self) -> dict[str, Any]:
        containers: list[dict[str, Any]] = self.spec["containers"]
        return next((each for each in containers if each.get("name") == "kube-scheduler"), containers[0])

    @property
    def image(self) -> str | None:
        return self.container.get("image")

    @property
    def user(self) -> int | None:
        contexts = (owner.get("securityContext") or {} for owner in (self.container, self.spec))
        return next((each["runAsUser"] for each in contexts if each.get("runAsUser") is not None), None)

    @property
    def mounts(self) -> list[dict[str, Any]]:
        return self.container.get("volumeMounts") or []

    @property
    def volumes(self) -> list[dict[str, Any]]:
        return self.spec.get("volumes") or []

    @property
    def argv(self) -> list[str]:
        return [*(self.container.get("command") or []), *(self.container.get("args") or [])]

    @property
    def binary_index(self) -> int:
        """The index in `argv` of the scheduler, after any wrapper, or -1 if it is the image's entrypoint."""
        for index, word in enumerate(self.argv):
            if not word.startswith("-") and posixpath.basename(word) in BINARY_NAMES:
                return index
            if index == 0 and not (word.endswith(("-runner", "hyperkube"))):
                break
        return 0 if self.container.get("command") else -1

    @property
    def scheduler_args(self) -> list[str]:
        return self.argv[self.binary_index + 1 :]

    @property
    def flags(self) -> dict[str, str]:
        # The kubelet reads `$$` as `$`.
        return flags.effective([word.replace("$$", "$") for word in self.scheduler_args])

    def volume_of(self, mount: dict[str, Any]) -> dict[str, Any]:
        return next((each for each in self.volumes if each.get("name") == mount.get("name")), {})

    def mount_containing(self, path: str) -> dict[str, Any] | None:
        covering = [m for m in self.mounts if m.get("mountPath") and is_within(path, m["mountPath"])]
        return max(covering, key=lambda mount: len(mount["mountPath"]), default=None)

    def host_path(self, path: str) -> str | None:
        path = posixpath.join(self.container.get("workingDir") or "/", path)
        mount = self.mount_containing(path)
        if not mount or not (source := host_path_of(self.volume_of(mount))):
            return None
        inner = posixpath.relpath(path, mount["mountPath"])
        return posixpath.normpath(posixpath.join(source, mount.get("subPath") or "", inner))


def host_path_of(volume: dict[str, Any]) -> str | None:
    return (volume.get("hostPath") or {}).get("path")


_SECURITY = {"runAsUser": int}
_MOUNTS = [{"name": str, "mountPath": str, "subPath": str}]
_SHAPE = {
    "metadata": {"name": str, "namespace": str, "uid": str, "annotations": {}},
    "spec": {
        "dnsPolicy": str,
        "securityContext": _SECURITY,
        "volumes": [{"name": str, "hostPath": {"path": str, "type": str}}],
        "initContainers": [{"volumeMounts": _MOUNTS}],
        "containers": [
            {
                "name": str,
                "image": str,
                "workingDir": str,
                "command": [str],
                "args": [str],
                "securityContext": _SECURITY,
                "volumeMounts": _MOUNTS,
            }
        ],
    },
}
_TYPE_NAMES = {dict: "a mapping", list: "a list", str: "a string", int: "a number"}


def _require_shape(value: Any, shape: Any, path: str, key: str) -> None:
    kind: Any = shape if isinstance(shape, type) else type(shape)
    if not isinstance(value, kind):
        raise _malformed(path, f"{key} must be {_TYPE_NAMES[kind]}")
    if isinstance(shape, dict):
        for name, inner in shape.items():
            if value.get(name) is not None:
                _require_shape(value[name], inner, path, f"{key}.{name}".lstrip("."))
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            _require_shape(item, shape[0], path, f"{key}[{index}]")


def _malformed(path: str, problem: str) -> Refused:
    return refusal("bad-manifest", problem, where=path, remedy=RESTORE_REMEDY)
