"""The kubelet's settings that matter to a static pod."""

import contextlib
import os
import posixpath
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from schedpatch.config.tables import flags
from schedpatch.host import Host, Instance
from schedpatch.host.system import System
from schedpatch.model import ClusterDns, Finding, Refused
from schedpatch.wiring.service import services

DEFAULT_CONFIG = "/var/lib/kubelet/config.yaml"
DEFAULT_MANIFESTS = "/etc/kubernetes/manifests"
DEFAULT_MAX_PODS = 110


@dataclass(frozen=True)
class Kubelet:
    manifests: str
    """The static-pod folder, or one file."""
    manifests_source: str | None
    """The file or flag that sets `manifests`, or None if it is the default."""
    pod_logs: str
    pod_dirs: str
    runtime_endpoint: str | None
    node_name: str
    dns: ClusterDns = field(default_factory=ClusterDns)
    max_pods: int = DEFAULT_MAX_PODS
    faults: tuple[Finding, ...] = ()
    """Errors in reading its config files. If there are any, the other fields are a best guess."""


def process(system: System) -> Instance | None:
    return next(system.processes("kubelet"), None)


def settings(host: Host) -> Kubelet:
    """Read the kubelet's settings, from its command line if it is running and otherwise from its unit."""
    running = process(host.system)
    unit = None if running else services.unit(host, "kubelet")
    options = flags.effective((running.argv if running else unit.argv if unit else [])[1:])

    config: dict[str, Any] = {}
    dns_servers: list[Any] = []
    faults: list[Finding] = []
    manifests, source = DEFAULT_MANIFESTS, None
    main = options.get("config", DEFAULT_CONFIG)
    for path in (main, *_drop_ins(host, options.get("config-dir"))):
        try:
            written = host.mapping(path)
        except Refused as refused:
            written = _paths_in_broken_file(host, path)
            faults += refused.findings
        dns_servers = written["clusterDNS"] if isinstance(written.get("clusterDNS"), list) else dns_servers
        values = {key: value for key, value in written.items() if value and isinstance(value, str)}
        config |= {key: str(written[key]) for key in ("maxPods", "podsPerCore") if key in written}
        config |= values
        if "staticPodPath" in values:
            manifests, source = posixpath.join(posixpath.dirname(main), values["staticPodPath"]), path
    if options.get("pod-manifest-path"):
        manifests, source = options["pod-manifest-path"], "the kubelet's --pod-manifest-path"
    dns_servers = options["cluster-dns"].split(",") if options.get("cluster-dns") else dns_servers
    domain = options.get("cluster-domain") or config.get("clusterDomain", ClusterDns.domain)
    return Kubelet(
        manifests=posixpath.normpath(manifests),
        manifests_source=source,
        pod_logs=config.get("podLogsDir", "/var/log/pods"),
        pod_dirs=posixpath.join(options.get("root-dir", "/var/lib/kubelet"), "pods"),
        runtime_endpoint=options.get("container-runtime-endpoint") or config.get("containerRuntimeEndpoint"),
        node_name=(options.get("hostname-override") or hostname(host)).lower(),
        dns=ClusterDns(tuple(map(str, dns_servers)), domain),
        max_pods=_max_pods(options, config),
        faults=tuple(faults),
    )


def _max_pods(options: dict[str, str], config: dict[str, Any]) -> int:
    def number(flag: str, key: str) -> int:
        text = options.get(flag) or config.get(key, "")
        return int(text) if text.isdecimal() else 0

    limit = number("max-pods", "maxPods") or DEFAULT_MAX_PODS
    return min(limit, number("pods-per-core", "podsPerCore") * (os.cpu_count() or 1) or limit)


def _paths_in_broken_file(host: Host, path: str) -> dict[str, Any]:
    """Return the top-level settings that are paths, from a file that does not parse."""
    with contextlib.suppress(Refused):
        return dict(re.findall(r"""^(\w+): +["']?(/[^\s"']+)""", host.text(path), re.MULTILINE))
    return {}


def hostname(host: Host) -> str:
    return socket.gethostname() if host.live else host.text("/etc/hostname").strip()


def _drop_ins(host: Host, folder: str | None, depth: int = 8) -> Iterator[str]:
    for path in host.entries(folder) if folder and depth else ():
        if host.is_dir(path):
            yield from _drop_ins(host, path, depth - 1)
        elif path.endswith(".conf"):
            yield path
