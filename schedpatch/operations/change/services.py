"""Extenders that are named by a Service: written as its cluster IP, or left to cluster DNS."""

import contextlib
import socket
from collections.abc import Collection, Iterable
from dataclasses import replace

from schedpatch.cluster.members import ApiError
from schedpatch.config import urls
from schedpatch.model import Finding, Node, Refused, Rendering, is_resource, refusal
from schedpatch.operations.session import Session

HEADLESS = ("", "None")


def addresses(session: Session, node: Node, rendering: Rendering, new: Collection[str]) -> dict[str, str]:
    """The cluster IP to write for each host. Only in `new` patches is a name replaced for the first time."""
    recorded = rendering.needs.addresses
    named = {
        host
        for patch, host in rendering.hosts
        if patch in new and (is_resource(patch) or not node.offers_cluster_dns)
        if urls.service_in(host) and not _is_a_host(session, node, host)
    }
    try:
        found = _cluster_ips(session, node, sorted({*recorded, *named}))
    except ApiError as error:
        if certain := sorted(filter(urls.is_service_domain, named - recorded.keys())):
            message = f"names a Service, whose cluster IP cannot be looked up: {error}"
            remedy = "Run this where the API server can be asked, or give the address itself."
            raise refusal("dns-unsupported", message, where=certain[0], remedy=remedy) from error
        return recorded
    usable = recorded | {host: address for host, address in found.items() if address not in (None, *HEADLESS)}
    lacking = [
        _lacks_an_address(host, exists=found[host] is not None)
        for host in sorted(named - usable.keys())
        if urls.is_service_domain(host) or found[host] is not None
    ]
    if lacking:
        raise Refused(*lacking)
    return {host: str(address) for host, address in usable.items()}


def _cluster_ips(session: Session, node: Node, hosts: Iterable[str]) -> dict[str, str | None]:
    if not (services := {host: service for host in hosts if (service := urls.service_in(host))}):
        return {}
    with session.api(node) as api:
        return {host: api.service_address(*service) for host, service in services.items()}


def _lacks_an_address(host: str, *, exists: bool) -> Finding:
    service = "/".join(reversed(urls.service_in(host) or ()))
    if exists:
        message, remedy = f"the Service {service} has no cluster IP", "Give it one, or name another."
    else:
        message, remedy = f"there is no Service {service}", "Create it, or check the name."
    return Finding("error", "service-missing", message, host, remedy)


def with_dns(
    session: Session, node: Node, rendering: Rendering, new: Collection[str], decided: bool | None
) -> Rendering:
    """`decided` is an earlier answer for the same extenders, which a lookup that fails must not undo."""
    by_name = [each for each in rendering.hosts if each.host not in rendering.needs.addresses]
    if not node.offers_cluster_dns:  # Then what is in force has done without.
        by_name = [each for each in by_name if each.patch in new or not each.patch]
    # A SchedulerPatch has no say in the scheduler's pod.
    hosts = dict.fromkeys(host for patch, host in by_name if not is_resource(patch))
    verdicts = {} if decided is not None else {host: _is_service(session, node, host) for host in hosts}
    likely = [
        host for host, known in verdicts.items() if known is None and urls.names_a_service(f"http://{host}")
    ]
    # Cluster DNS answers for hosts too, so where it can be had, it is the safe choice.
    cluster_dns = bool(decided or any(verdicts.values()) or (likely and node.offers_cluster_dns))
    message = f"is not known as a host, and a Service's name would not resolve for {node.distro}'s scheduler"
    remedy = "If it is a Service, write it as NAME.NAMESPACE.svc."
    doubts = (
        [] if cluster_dns else [Finding("warning", "host-unknown", message, host, remedy) for host in likely]
    )
    needs = replace(rendering.needs, cluster_dns=cluster_dns)
    return replace(rendering, needs=needs, findings=(*rendering.findings, *doubts))


def _is_service(session: Session, node: Node, host: str) -> bool | None:
    if (service := urls.service_in(host)) is None or _is_a_host(session, node, host):
        return False
    if urls.is_service_domain(host):
        return True
    with contextlib.suppress(ApiError), session.api(node) as api:
        if api.service_address(*service) is not None:
            return True
    with contextlib.suppress(OSError, UnicodeError):
        if session.supervises and socket.getaddrinfo(host, None):
            return False
    return None


def _is_a_host(session: Session, node: Node, host: str) -> bool:
    """A short name that the node itself knows."""
    if urls.is_service_domain(host):
        return False
    lines = session.host.text("/etc/hosts").lower().splitlines()
    return host == node.name or any(host in line.partition("#")[0].split()[1:] for line in lines)
