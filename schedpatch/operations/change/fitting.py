"""Fitting a rendering to one node: the files that its flags name, its extenders' hosts, and its flags."""

import contextlib
import socket
from collections.abc import Iterator, Sequence
from dataclasses import replace

from schedpatch.cluster.members import ApiError
from schedpatch.config import urls
from schedpatch.config.checks.launch import check_flags
from schedpatch.config.tables import flags
from schedpatch.config.tables.versions import is_stock
from schedpatch.model import Finding, Needs, Node, Patch, Rendering, State
from schedpatch.operations.session import Session
from schedpatch.verify import faults
from schedpatch.wiring.protocol import Wiring


def with_files(wiring: Wiring, rendering: Rendering) -> Rendering:
    """A file that a flag names is mounted, unless the scheduler sees one there already."""
    node, needs = wiring.node, rendering.needs
    named = flags.files_in(needs.applied_to(node.base_flags))
    files, found = [path for path in needs.files if path not in named.values()], []
    for path in files:
        if not wiring.host.is_file(path):
            message = "is named in an extender's tlsConfig, and is not a file on this node"
            found.append(Finding("error", "file-missing", message, path, "Put it there."))
    for name, path in named.items():
        seen = None if path in node.added_mounts else wiring.host_path(path)
        if wiring.host.is_file(seen or path):
            files += [] if seen else [path]
            if wiring.host_path(path) is None and name not in needs.flags:
                message = f"--{name} names {path}, {faults.UNMOUNTED}; schedpatch mounts it"
                found.append(Finding("warning", "not-mounted", message, node.wiring_files[0]))
        elif seen or is_stock(_image(node, needs)):  # Another image may hold the file itself.
            found.append(faults.missing_file(name, seen or path))
    needs = replace(needs, files=tuple(sorted(set(files))))
    return replace(rendering, needs=needs, findings=(*rendering.findings, *found))


def with_dns(session: Session, node: Node, rendering: Rendering, decided: bool | None) -> Rendering:
    """`decided` is an earlier answer for the same extenders, which a lookup that fails must not undo."""
    verdicts = (
        {} if decided is not None else {each: _is_service(session, node, each) for each in rendering.hosts}
    )
    likely = [
        host for host, known in verdicts.items() if known is None and urls.names_a_service(f"http://{host}")
    ]
    # Cluster DNS answers for hosts too, so where it can be had, it is the safe choice.
    cluster_dns = bool(decided or any(verdicts.values()) or (likely and node.offers_cluster_dns))
    message = f"is not known as a host, and a Service's name would not resolve for {node.distro}'s scheduler"
    remedy = "If it is a Service, give its cluster IP instead."
    doubts = (
        [] if cluster_dns else [Finding("warning", "host-unknown", message, host, remedy) for host in likely]
    )
    needs = replace(rendering.needs, cluster_dns=cluster_dns)
    return replace(rendering, needs=needs, findings=(*rendering.findings, *doubts))


def _is_service(session: Session, node: Node, host: str) -> bool | None:
    if (service := urls.service_in(host)) is None or urls.is_service_domain(host):
        return service is not None
    hosts = (
        line.partition("#")[0].split()[1:] for line in session.host.text("/etc/hosts").lower().splitlines()
    )
    if host == node.name or any(host in names for names in hosts):
        return False
    with contextlib.suppress(ApiError), session.api(node) as api:
        if api.service_address(*service) is not None:
            return True
    with contextlib.suppress(OSError, UnicodeError):
        if session.supervises and socket.getaddrinfo(host, None):
            return False
    return None


def patches_flags(node: Node, state: State, patches: Sequence[Patch], needs: Needs) -> Iterator[Finding]:
    """What is recorded as wired in on this very version has been judged, or forced."""
    version = node.known_version()
    is_same_version = state.version is not None and state.version.minor == version.minor
    wired = state.needs.flags if state.needs and is_same_version else {}
    for patch in patches:
        new = {name: value for name, value in patch.flags.items() if wired.get(name) != needs.flags.get(name)}
        for finding in check_flags(new, version, _image(node, needs), patch.origin):
            way_out = f"Run `schedpatch uninstall {patch.name}`, and give it again without that."
            yield replace(finding, remedy=way_out) if patch in state.patches else finding


def base_flags(session: Session, wiring: Wiring, needs: Needs) -> list[Finding]:
    node = wiring.node
    kept = {name: value for name, value in node.base_flags.items() if name not in needs.flags}
    # Gates add up, so a patch replaces only those that it sets differently.
    ours = flags.gates_in(needs.flags.get(flags.GATES) or "")
    theirs = flags.gates_in(node.base_flags.get(flags.GATES, "")).items()
    kept[flags.GATES] = ",".join(
        f"{name}={value}" for name, value in theirs if ours.get(name, value) == value
    )
    return faults.in_flags(
        wiring, kept, _image(node, needs), may_ask=session.supervises and not session.version
    )


def _image(node: Node, needs: Needs) -> str | None:
    return needs.image.ref if needs.image else node.base_image
