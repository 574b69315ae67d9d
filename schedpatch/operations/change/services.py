"""Extenders that are named by a Service: written as its cluster IP, or left to cluster DNS."""

import contextlib
import socket
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from schedpatch.cluster.errors import ApiError
from schedpatch.config import urls
from schedpatch.model import Finding, Node, Refused, Rendering, is_resource, refusal
from schedpatch.operations.session import Session

HEADLESS = ("", "None")


def addresses(session: Session, node: Node, rendering: Rendering, new: Collection[str]) -> dict[str, str]:
    """Return the cluster IP to write for each Service name. Only `new` patches add names to the list."""
    recorded = rendering.needs.addresses
    named = {
        host
        for patch, host in rendering.hosts
        if patch in new and (is_resource(patch) or not node.offers_cluster_dns)
        if urls.service_in(host) and not _is_node_hostname(session, node, host)
    }
    try:
        found = _cluster_ips(session, node, sorted({*recorded, *named}))
    except ApiError as error:
        if services_only := sorted(filter(urls.is_service_domain, named - recorded.keys())):
            message = f"names a Service, whose cluster IP cannot be looked up: {error}"
            remedy = "Run this where the API server can be asked, or give the address itself."
            raise refusal("dns-unsupported", message, where=services_only[0], remedy=remedy) from error
        return recorded
    usable = recorded | {host: address for host, address in found.items() if address not in (None, *HEADLESS)}
    errors = [
        _no_address_error(host, exists=found[host] is not None)
        for host in sorted(named - usable.keys())
        if urls.is_service_domain(host) or found[host] is not None
    ]
    if errors:
        raise Refused(*errors)
    return {host: str(address) for host, address in usable.items()}


def _cluster_ips(session: Session, node: Node, hosts: Iterable[str]) -> dict[str, str | None]:
    if not (services := {host: service for host in hosts if (service := urls.service_in(host))}):
        return {}
    with session.api(node) as api:
        return {host: api.service_address(*service) for host, service in services.items()}


def _no_address_error(host: str, *, exists: bool) -> Finding:
    service = "/".join(reversed(urls.service_in(host) or ()))
    if exists:
        message, remedy = f"the Service {service} has no cluster IP", "Give it one, or name another."
    else:
        message, remedy = f"there is no Service {service}", "Create it, or check the name."
    return Finding("error", "service-missing", message, host, remedy)


def warn_of_closed_namespaces(node: Node, rendering: Rendering, new: Collection[str]) -> Iterator[Finding]:
    for host in dict.fromkeys(
        host for patch, host in rendering.hosts if patch in new and urls.names_a_service(f"http://{host}")
    ):
        if (service := urls.service_in(host)) and service[1] in node.closed_namespaces:
            message = f"is in {service[1]}, which the CIS profile closes to schedulers on other nodes"
            remedy = "Add a NetworkPolicy that admits the control-plane nodes, or use another namespace."
            yield Finding("warning", "network-policy", message, host, remedy)


def with_dns(
    session: Session, node: Node, rendering: Rendering, new: Collection[str], earlier_answer: bool | None
) -> Rendering:
    """Decide whether the scheduler needs cluster DNS. An `earlier_answer` stands, as lookups can fail."""
    by_name = [each for each in rendering.hosts if each.host not in rendering.needs.addresses]
    if not node.offers_cluster_dns:  # Then the recorded patches already work without it.
        by_name = [each for each in by_name if each.patch in new or not each.patch]
    # A SchedulerPatch has no say in the scheduler's pod.
    hosts = dict.fromkeys(host for patch, host in by_name if not is_resource(patch))
    is_service = {host: _is_service(session, node, host) for host in hosts if earlier_answer is None}
    unknown = [host for host, answer in is_service.items() if answer is None]
    likely = [host for host in unknown if urls.names_a_service(f"http://{host}")]
    # Cluster DNS answers for hosts too, so where it can be had, it is the safe choice.
    cluster_dns = bool(earlier_answer or any(is_service.values()) or (likely and node.offers_cluster_dns))
    message = f"is not known as a host, and a Service's name would not resolve for {node.distro}'s scheduler"
    warnings = []
    for host in () if cluster_dns else likely:
        remedy = f"If it is a Service, write it as {host}{'' if '.' in host else '.NAMESPACE'}.svc."
        warnings.append(Finding("warning", "host-unknown", message, host, remedy))
    needs = replace(rendering.needs, cluster_dns=cluster_dns)
    return replace(rendering, needs=needs, findings=(*rendering.findings, *warnings))


def _is_service(session: Session, node: Node, host: str) -> bool | None:
    """Return whether the host name is a Service's, or None if that cannot be found out."""
    if (service := urls.service_in(host)) is None or _is_node_hostname(session, node, host):
        return False
    if urls.is_service_domain(host):
        return True
    with contextlib.suppress(ApiError), session.api(node) as api:
        if api.service_address(*service) is not None:
            return True
    with contextlib.suppress(OSError, UnicodeError):
        if session.has_live_scheduler and socket.getaddrinfo(host, None):
            return False
    return None


def _is_node_hostname(session: Session, node: Node, host: str) -> bool:
    """Return whether this is the node's own name, or a name in its /etc/hosts."""
    if urls.is_service_domain(host):
        return False
    lines = session.host.text("/etc/hosts").lower().splitlines()
    return host == node.name or any(host in line.partition("#")[0].split()[1:] for line in lines)
