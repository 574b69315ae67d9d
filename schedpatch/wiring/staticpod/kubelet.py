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

USUAL_CONFIG = "/var/lib/kubelet/config.yaml"
USUAL_MANIFESTS = "/etc/kubernetes/manifests"
USUAL_MAX_PODS = 110


@dataclass(frozen=True)
class Kubelet:
    manifests: str
    """The static-pod folder, or one file."""
    manifests_source: str | None
    """What says so; None if nothing does."""
    pod_logs: str
    pod_dirs: str
    runtime_endpoint: str | None
    node_name: str
    dns: ClusterDns = field(default_factory=ClusterDns)
    max_pods: int = USUAL_MAX_PODS
    faults: tuple[Finding, ...] = ()
    """Its files that cannot be read. The rest is then a best guess."""


def process(system: System) -> Instance | None:
    return next(system.processes("kubelet"), None)


def settings(host: Host) -> Kubelet:
    """From the running kubelet's command line if there is one, and otherwise from its unit."""
    running = process(host.system)
    unit = None if running else services.unit(host, "kubelet")
    options = flags.effective((running.argv if running else unit.argv if unit else [])[1:])

    config: dict[str, Any] = {}
    servers: list[Any] = []
    faults: list[Finding] = []
    manifests, source = USUAL_MANIFESTS, None
    main = options.get("config", USUAL_CONFIG)
    for path in (main, *_drop_ins(host, options.get("config-dir"))):
        try:
            written = host.mapping(path)
        except Refused as refused:
            written = _salvage(host, path)
            faults += refused.findings
        servers = written["clusterDNS"] if isinstance(written.get("clusterDNS"), list) else servers
        values = {key: value for key, value in written.items() if value and isinstance(value, str)}
        config |= {key: str(written[key]) for key in ("maxPods", "podsPerCore") if key in written}
        config |= values
        if "staticPodPath" in values:
            manifests, source = posixpath.join(posixpath.dirname(main), values["staticPodPath"]), path
    if options.get("pod-manifest-path"):
        manifests, source = options["pod-manifest-path"], "the kubelet's --pod-manifest-path"
    servers = options["cluster-dns"].split(",") if options.get("cluster-dns") else servers
    domain = options.get("cluster-domain") or config.get("clusterDomain", ClusterDns.domain)
    return Kubelet(
        manifests=posixpath.normpath(manifests),
        manifests_source=source,
        pod_logs=config.get("podLogsDir", "/var/log/pods"),
        pod_dirs=posixpath.join(options.get("root-dir", "/var/lib/kubelet"), "pods"),
        runtime_endpoint=options.get("container-runtime-endpoint") or config.get("containerRuntimeEndpoint"),
        node_name=(options.get("hostname-override") or hostname(host)).lower(),
        dns=ClusterDns(tuple(map(str, servers)), domain),
        max_pods=_max_pods(options, config),
        faults=tuple(faults),
    )


def _max_pods(options: dict[str, str], config: dict[str, Any]) -> int:
    def number(flag: str, key: str) -> int:
        text = options.get(flag) or config.get(key, "")
        return int(text) if text.isdecimal() else 0

    most = number("max-pods", "maxPods") or USUAL_MAX_PODS
    return min(most, number("pods-per-core", "podsPerCore") * (os.cpu_count() or 1) or most)


def _salvage(host: Host, path: str) -> dict[str, Any]:
    """The top-level settings that are paths, from a file that does not parse."""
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
