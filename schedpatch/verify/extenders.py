"""Probe each extender as the scheduler would call it, with a pod that requests nothing."""

import contextlib
import json
import ssl
import threading
import time
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from schedpatch.config.checks.extenders import IGNORABLE_BIND_SINCE
from schedpatch.config.documents.scalars import SECOND, parse_duration
from schedpatch.config.extender_defaults import is_unchecked
from schedpatch.config.tables.schema import TLS_FILES
from schedpatch.host import http
from schedpatch.model import Finding, KubeVersion
from schedpatch.verify.client import Client

TIMEOUT_SECONDS = 1.0
DEFAULT_TIMEOUT_SECONDS = 5
MAX_PROBES_AT_ONCE = 16
"""More would use up each other's time limits."""
Extender = dict[str, Any]

_POD = {"metadata": {"name": "schedpatch-probe", "namespace": "default"}, "spec": {"containers": []}}
# Any other status may be a working extender's answer to an empty list of nodes.
_UNREACHED_STATUSES = (401, 403, 404, 405, 502, 503, 504)


def problems(client: Client, extenders: Sequence[Extender]) -> list[str | None]:
    """Probe the extenders in parallel, and return each one's problem or None."""
    for extender in extenders:  # Resolve names first: an API call would use up a probe's time limit.
        with contextlib.suppress(http.Unreachable, ValueError):
            client.routed(extender.get("urlPrefix", ""))
    results: list[str | None] = ["its name did not resolve, or it did not answer, in time"] * len(extenders)

    def call(index: int) -> None:
        try:
            results[index] = _probe(client, extenders[index])
        except (http.Unreachable, ValueError) as error:
            results[index] = str(error).rstrip(".")

    # Daemon threads, since a lookup in the resolver cannot be given a timeout.
    for first in range(0, len(extenders), MAX_PROBES_AT_ONCE):
        indexes = range(len(extenders))[first : first + MAX_PROBES_AT_ONCE]
        threads = [threading.Thread(target=call, args=(index,), daemon=True) for index in indexes]
        for thread in threads:
            thread.start()
        deadline = time.monotonic() + 4 * TIMEOUT_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
    return list(results)


def send(
    client: Client,
    extender: Extender,
    verb: str,
    body: dict[str, Any] | None,
    timeout: float = TIMEOUT_SECONDS,
) -> http.Reply:
    """Post `body` as the scheduler would, or without one, send OPTIONS. Raises `http.Unreachable`."""
    prefix, settings = extender.get("urlPrefix", "").rstrip("/"), extender.get("tlsConfig") or {}
    url = urlsplit(prefix)
    tls = _tls_context(client, extender) if url.scheme == "https" else None
    route = http.Route(
        client.proxy_for(url), url.netloc.rpartition("@")[2], settings.get("serverName") or url.hostname
    )
    target, method = f"{client.routed(prefix)}/{verb}", "POST" if body else "OPTIONS"
    try:
        return http.request(target, method=method, timeout=timeout, tls=tls, body=body, route=route)
    except http.Unreachable as error:
        if not route.proxy:
            raise
        proxy = urlsplit(route.proxy).netloc.rpartition("@")[2]
        raise http.Unreachable(f"{error}, through the scheduler's proxy at {proxy}") from error


def _probe(client: Client, extender: Extender) -> str | None:
    call = partial(send, client, extender)
    if not (verb := extender.get("filterVerb") or extender.get("prioritizeVerb")):
        call("", None)  # Binding and preempting have effects, so only check that it is reachable.
        return None
    key, no_nodes = ("NodeNames", ()) if extender.get("nodeCacheCapable") else ("Nodes", {"items": ()})
    reply = call(verb, {"Pod": _POD, key: no_nodes})
    if reply.status in _UNREACHED_STATUSES and not _is_empty_handed(reply):
        return f"/{verb} answers {reply.status}"
    if reply.status == 200 and reply.body.strip() and not is_json(reply.body):
        return f"/{verb} answers with something other than JSON"
    # Some routers answer 404 to any method that they do not expect, so compare with a path that exists.
    bind = extender.get("bindVerb")
    if bind and call(bind, None).status == 404 and call(verb, None).status != 404:
        return f"/{bind} answers 404"
    return None


def _is_empty_handed(reply: http.Reply) -> bool:
    """Return whether this is how Intel's extenders say "no nodes": a 404 with null or a filter result."""
    is_result = "nodenames" in map(str.lower, reply.json())
    return reply.status == 404 and (is_result or reply.body.strip() == b"null")


def is_json(body: bytes) -> bool:
    try:
        json.JSONDecoder().raw_decode(body.decode().lstrip())  # Go, too, stops at the first value.
    except ValueError:
        return False
    return True


def _tls_context(client: Client, extender: Extender) -> ssl.SSLContext:
    settings = extender.get("tlsConfig") or {}
    ca, certificate = client.ca_and_certificate(settings)
    if is_unchecked(extender):
        return http.tls_context(certificate=certificate)
    context = http.tls_context(ca or client.roots, certificate, system_roots=True)
    context.hostname_checks_common_name = False  # As in Go.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts whatever is in the file.
    return context


def tls_files(extender: Extender) -> dict[str, str]:
    return {key: path for key in TLS_FILES if (path := (extender.get("tlsConfig") or {}).get(key))}


def timeout_of(extender: Extender) -> float:
    return (parse_duration(extender.get("httpTimeout", "0")) or 0) / SECOND or DEFAULT_TIMEOUT_SECONDS


def sees_every_pod(extender: Extender) -> bool:
    return not extender.get("managedResources")


def binds_every_pod(extender: Extender) -> bool:
    return bool(extender.get("bindVerb")) and sees_every_pod(extender)


def is_required(extender: Extender, version: KubeVersion | None = None) -> bool:
    """Return whether its pods wait while it is down. Without a version, it is the worst case."""
    if not extender.get("ignorable"):
        return bool(extender.get("bindVerb") or extender.get("filterVerb"))
    return bool(extender.get("bindVerb")) and not (version and version.minor >= IGNORABLE_BIND_SINCE)


def blocks_every_pod(extender: Extender, version: KubeVersion | None = None) -> bool:
    return is_required(extender, version) and sees_every_pod(extender)


def as_finding(extender: Extender, problem: str, version: KubeVersion | None) -> Finding:
    message = f"the extender at {extender.get('urlPrefix')} does not answer: {problem}"
    if not blocks_every_pod(extender, version):
        skipped = f"pods are {'bound' if extender.get('bindVerb') else 'placed'} without it"
        effect = "the pods that it handles may wait" if is_required(extender, version) else skipped
        message += f". Until it does, {effect}"
        return Finding("warning", "extender-down", message, remedy="Install or start it.")
    role, alternative = "is not ignorable", "set `ignorable: true`"
    if extender.get("bindVerb"):
        role, alternative = "binds pods", "limit it with `managedResources`"
    message += f". It {role} and has no managedResources, so no pod can be scheduled, not even its own"
    remedy = f"Start the extender first, or {alternative}."
    return Finding("error", "extender-blocks", message, remedy=remedy, forceable=True)
