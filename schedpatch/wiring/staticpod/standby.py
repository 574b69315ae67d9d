"""The standby: a second static pod that runs the new manifest, and schedules while the real one restarts."""

import copy
import posixpath
import secrets
import socket
from collections.abc import Sequence

from schedpatch.config import documents
from schedpatch.host import Host
from schedpatch.model import CONFIG_FILE, Edit, KubeVersion
from schedpatch.wiring.staticpod import pod_edit, probes
from schedpatch.wiring.staticpod.pod import Pod

NAME = "schedpatch-standby"
PORTS = range(10270, 10280)
POD_SLOTS = 2
"""The pod slots needed: the standby's, and the new scheduler's while the old one is still terminating."""
RETRY_PERIOD = "100ms"
MIN_VERSION = KubeVersion(23)
"""Older schedulers with a config also bind a plain HTTP port, which a second one could not share."""
HEADER = "# Written by schedpatch for the length of a change. The next command removes one that is left.\n"


def files(manifest: str, config_dir: str) -> tuple[str, str]:
    """Return the paths of its manifest and its config. The real config is untouched until it works."""
    return f"{posixpath.dirname(manifest)}/{NAME}.yaml", f"{config_dir}/standby.yaml"


def leftover_files(host: Host, paths: Sequence[str]) -> dict[str, bytes]:
    """Return the contents of those `paths` that exist and start with the standby's header."""
    found = {path: host.read(path) or b"" for path in paths}
    return {path: content for path, content in found.items() if content.startswith(HEADER.encode())}


def free_port(taken: str | None) -> int | None:
    for port in PORTS:
        try:
            socket.create_server(("", port)).close()
        except OSError:
            continue
        if str(port) != taken:
            return port
    return None


def edits(host: Host, paths: Sequence[str], real: Pod, changes: Sequence[Edit], port: int) -> list[Edit]:
    """Return the edits that start a standby for `real` as `changes` will leave it. The manifest is last."""
    manifest, config = paths
    ours = f"{posixpath.dirname(config)}/{CONFIG_FILE}"
    content = next((edit.after for edit in changes if edit.path == ours), host.read(ours))
    needs_copy = real.flags.get("config") == ours
    config_copy = Edit(config, "config", host.read(config), HEADER.encode() + (content or b""))
    text = HEADER + documents.dump(_pod(real, port, config if needs_copy else None).data)
    manifest_edit = Edit(manifest, "manifest", host.read(manifest), text.encode())
    return [config_copy, manifest_edit] if needs_copy else [manifest_edit]


def _pod(real: Pod, port: int, config: str | None) -> Pod:
    pod = Pod(copy.deepcopy(real.data))
    # The name is unique, since the kubelet delays a pod while another of that name is terminating.
    name, container = f"{NAME}-{secrets.token_hex(3)}", pod.container
    # Nothing that selects, scrapes or waits for the scheduler may find this pod.
    pod.data["metadata"] = {
        "name": name,
        "namespace": real.identity[0],
        "labels": {"app.kubernetes.io/name": NAME},
    }
    pod.spec["containers"] = [container]
    # With requests, the kubelet might evict another pod to make room.
    for key in (*probes.PROBES, "ports", "resources"):
        container.pop(key, None)
    flags = {"secure-port": str(port), "leader-elect-retry-period": RETRY_PERIOD}
    if config:
        flags["config"] = config
        if pod.host_path(config) != config:
            pod_edit.mount_file(pod, config, pod_edit.VOLUME)
    for flag, value in flags.items():
        pod_edit.set_flag(pod, flag, value)
    container["name"] = "standby"
    return pod
