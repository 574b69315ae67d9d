"""Rules for a config's top-level settings and its leader election."""

import ipaddress

from schedpatch.config.checks.context import Context
from schedpatch.config.documents import Map, choose_from, format_duration, parse_duration, quote
from schedpatch.config.tables.versions import between, since, until

PLAIN_HTTP = until(22)
PLAIN_HTTP_PORT = "10251"
_ANY_HOST = "0.0.0.0"
BIND_ADDRESSES = ("healthzBindAddress", "metricsBindAddress")
LOCKS = {
    "leases": since(14),
    "endpointsleases": between(17, 26),
    "configmapsleases": between(17, 26),
    "endpoints": until(23),
    "configmaps": until(23),
}
ELECTION_DURATIONS = {"leaseDuration": "15s", "renewDeadline": "10s", "retryPeriod": "2s"}
_JITTER = 1.2
_CONTENT_TYPES = ("application/vnd.kubernetes.protobuf", "application/json")


def check_settings(config: Map, context: Context) -> None:
    context.check_range(config, "parallelism", 1)
    context.check_range(config, "percentageOfNodesToScore", 0, 100)
    context.check_range(config, "hardPodAffinitySymmetricWeight", 0, 100)
    context.check_range(config, "bindTimeoutSeconds", 0)
    context.check_range(config, "podInitialBackoffSeconds", 1)
    context.check_range(config, "podMaxBackoffSeconds", config.get("podInitialBackoffSeconds", 1), unset=10)
    for key in BIND_ADDRESSES:
        if config.get(key):
            _check_address(config, key, context)
    if context.minor in PLAIN_HTTP:
        _check_listeners(config, context)
    if client := config.get("clientConnection"):
        context.check_range(client, "burst", 0)
        if (content_type := client.get("contentType")) and content_type not in _CONTENT_TYPES:
            message = f"the API server does not speak {quote(content_type)}"
            remedy = choose_from(content_type, _CONTENT_TYPES)
            context.report.error_in_patch("bad-value", client.at("contentType"), message, remedy)
    if (election := config.get("leaderElection")) and election.get("leaderElect", True):
        _check_election(election, context)


def _check_address(config: Map, key: str, context: Context) -> None:
    host, colon, port = config[key].rpartition(":")
    if not colon:
        return
    if context.minor not in PLAIN_HTTP:
        if port != "0":
            message = "asks for the plain HTTP port, which was removed in Kubernetes 1.23"
            context.bad_value(config, key, message, "Remove it, and use --secure-port.")
    elif not (_is_ip(host.strip("[]") or _ANY_HOST) and _is_port(port)):
        message = f"{quote(config[key])} is not an IP address and a port above 0"
        context.bad_value(config, key, message, "Write it like 127.0.0.1:10251.")


def _check_listeners(config: Map, context: Context) -> None:
    """Refuse health and metrics addresses that overlap. Equal ones are fine: they share a listener."""
    first, second = (_listener(config.get(key, "")) for key in BIND_ADDRESSES)
    if first != second and first[1] == second[1] and {first[0], second[0]} & {_ANY_HOST, "[::]"}:
        place = next(config.at(key) for key in BIND_ADDRESSES if key in config)
        both = " and ".join(BIND_ADDRESSES)
        message = f"{both} would both listen on port {first[1]}, at overlapping addresses"
        context.report.error("bad-value", place, message, "Give both the same address.")


def _listener(address: str) -> tuple[str, str]:
    host, colon, port = address.rpartition(":")
    if not colon:
        host, port = address if _is_ip(address) else "", PLAIN_HTTP_PORT
    return host or _ANY_HOST, port


def _is_port(text: str) -> bool:
    return text.isascii() and text.isdecimal() and len(text) <= 5 and 0 < int(text) < 2**16


def _is_ip(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True


def _check_election(election: Map, context: Context) -> None:
    if election.get("resourceLock"):
        locks = [lock for lock, minors in LOCKS.items() if context.minor in minors]
        context.check_choice(election, "resourceLock", locks)
    lease, renew, retry = (
        parse_duration(election.get(key, "0")) or parse_duration(default) or 0
        for key, default in ELECTION_DURATIONS.items()
    )
    if not lease > renew > retry * _JITTER > 0:
        place = next(election.at(key) for key in reversed(ELECTION_DURATIONS) if key in election)
        message = (
            f"leaseDuration ({format_duration(lease)}) must exceed renewDeadline ({format_duration(renew)}), "
            f"which must exceed {_JITTER} times a positive retryPeriod ({format_duration(retry)})"
        )
        context.report.error("lease-timing", place, message, "The defaults are 15s, 10s and 2s.")
