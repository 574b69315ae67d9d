"""Probe each extender as the scheduler would call it, with a pod that requests nothing."""

import contextlib
import json
import ssl
import threading
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from schedpatch.config.documents.scalars import SECOND, parse_duration
from schedpatch.config.tables.schema import TLS_FILES
from schedpatch.host import http
from schedpatch.model import Finding
from schedpatch.verify.client import Client

TIMEOUT_SECONDS = 1.0
DEFAULT_TIMEOUT_SECONDS = 5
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
    threads = [threading.Thread(target=call, args=(index,), daemon=True) for index in range(len(extenders))]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + 4 * TIMEOUT_SECONDS
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return list(results)


def _probe(client: Client, extender: Extender) -> str | None:
    prefix, settings = extender.get("urlPrefix", "").rstrip("/"), extender.get("tlsConfig") or {}
    url = urlsplit(prefix)
    tls = _tls_context(client, extender) if url.scheme == "https" else None
    route = http.Route(
        client.proxy_for(url), url.netloc.rpartition("@")[2], settings.get("serverName") or url.hostname
    )

    def send(method: str, verb: str, body: dict[str, Any] | None = None) -> http.Reply:
        target = f"{client.routed(prefix)}/{verb}"
        try:
            return http.request(
                target, method=method, timeout=TIMEOUT_SECONDS, tls=tls, body=body, route=route
            )
        except http.Unreachable as error:
            if not route.proxy:
                raise
            proxy = urlsplit(route.proxy).netloc.rpartition("@")[2]
            raise http.Unreachable(f"{error}, through the scheduler's proxy at {proxy}") from error

    if not (verb := extender.get("filterVerb") or extender.get("prioritizeVerb")):
        send("OPTIONS", "")  # Binding and preempting have effects, so only check that it is reachable.
        return None
    key, no_nodes = ("NodeNames", ()) if extender.get("nodeCacheCapable") else ("Nodes", {"items": ()})
    reply = send("POST", verb, {"Pod": _POD, key: no_nodes})
    if reply.status in _UNREACHED_STATUSES:
        return f"/{verb} answers {reply.status}"
    if reply.status == 200 and reply.body.strip() and not _is_json(reply.body):
        return f"/{verb} answers with something other than JSON"
    # Some routers answer 404 to any method that they do not expect, so compare with a path that exists.
    bind = extender.get("bindVerb")
    if bind and send("OPTIONS", bind).status == 404 and send("OPTIONS", verb).status != 404:
        return f"/{bind} answers 404"
    return None


def _is_json(body: bytes) -> bool:
    try:
        json.JSONDecoder().raw_decode(body.decode().lstrip())  # Go, too, stops at the first value.
    except ValueError:
        return False
    return True


def _tls_context(client: Client, extender: Extender) -> ssl.SSLContext:
    settings = extender.get("tlsConfig") or {}
    ca, certificate = client.ca_and_certificate(settings)
    # With enableHTTPS and no CA, the scheduler checks nothing.
    if settings.get("insecure") or (extender.get("enableHTTPS") and not ca):
        return http.tls_context(certificate=certificate)
    context = http.tls_context(ca or client.roots, certificate, system_roots=True)
    context.hostname_checks_common_name = False  # As in Go.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts whatever is in the file.
    return context


def tls_files(extender: Extender) -> dict[str, str]:
    return {key: path for key in TLS_FILES if (path := (extender.get("tlsConfig") or {}).get(key))}


def timeout_of(extender: Extender) -> float:
    return (parse_duration(extender.get("httpTimeout", "0")) or 0) / SECOND or DEFAULT_TIMEOUT_SECONDS


def blocks_every_pod(extender: Extender) -> bool:
    """Return whether an outage stops all scheduling. `ignorable` covers filtering, but not binding."""
    is_needed = extender.get("bindVerb") or (extender.get("filterVerb") and not extender.get("ignorable"))
    return bool(is_needed and not extender.get("managedResources"))


def as_finding(extender: Extender, problem: str) -> Finding:
    message = f"the extender at {extender.get('urlPrefix')} does not answer: {problem}"
    if not blocks_every_pod(extender):
        skipped = extender.get("ignorable") and not extender.get("bindVerb")
        effect = "pods are placed without it" if skipped else "the pods that it handles may wait"
        message += f". Until it does, {effect}"
        return Finding("warning", "extender-down", message, remedy="Install or start it.")
    role, alternative = "is not ignorable", "set `ignorable: true`"
    if extender.get("bindVerb"):
        role, alternative = "binds pods", "limit it with `managedResources`"
    message += f". It {role} and has no managedResources, so no pod can be scheduled, not even its own"
    remedy = f"Start the extender first, or {alternative}."
    return Finding("error", "extender-blocks", message, remedy=remedy, forceable=True)
