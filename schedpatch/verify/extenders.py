"""Calling each extender as the scheduler would, with a pod that asks for nothing."""

import base64
import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from schedpatch.cluster.connect import Connect
from schedpatch.cluster.members import ApiError
from schedpatch.config import urls
from schedpatch.host import http
from schedpatch.model import Finding
from schedpatch.wiring.protocol import Wiring, on_host

TIMEOUT_SECONDS = 1.0
Extender = dict[str, Any]

_POD = {"metadata": {"name": "schedpatch-probe", "namespace": "default"}, "spec": {"containers": []}}


@dataclass(frozen=True)
class Prober:
    read: Callable[[str], bytes | None]
    """A file that an extender's `tlsConfig` names."""
    resolve: Callable[[str], str]
    """The address at which the scheduler would find a host. May raise `http.Unreachable`."""

    def problems(self, extenders: Sequence[Extender]) -> list[str | None]:
        """For each extender, why it does not answer. They are called side by side."""
        results: list[str | None] = ["its name did not resolve, or it did not answer, in time"] * len(
            extenders
        )

        def call(index: int) -> None:
            results[index] = self._problem(extenders[index])

        # Daemon threads, since a lookup in the resolver cannot be given a timeout.
        threads = [threading.Thread(target=call, args=(n,), daemon=True) for n in range(len(extenders))]
        for thread in threads:
            thread.start()
        deadline = time.monotonic() + 3 * TIMEOUT_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        return list(results)

    def _problem(self, extender: Extender) -> str | None:
        verb = extender.get("filterVerb") or extender.get("prioritizeVerb")
        nodes: dict[str, Any] = (
            {"NodeNames": []} if extender.get("nodeCacheCapable") else {"Nodes": {"items": []}}
        )
        try:
            url = urlsplit(f"{str(extender.get('urlPrefix', '')).rstrip('/')}/{verb or ''}")
            name = host_of(extender)
            address = self.resolve(name)
            tls = self._tls(extender.get("tlsConfig") or {}) if url.scheme == "https" else None
            target = url._replace(netloc=url.netloc.lower().replace(name, address)).geturl()
            # Binding and preempting have effects, so such an extender is only knocked on.
            body = {"Pod": _POD, **nodes} if verb else None
            reply = http.request(target, timeout=TIMEOUT_SECONDS, tls=tls, body=body)
        except (http.Unreachable, ValueError) as error:
            return str(error)
        # Any other status may be its honest answer to an empty list of nodes.
        return f"/{verb} answers {reply.status}" if verb and reply.status in (401, 403, 404, 405) else None

    def _tls(self, settings: dict[str, Any]) -> Any:
        def pem(kind: str) -> bytes | None:
            if inline := settings.get(f"{kind}Data"):
                return base64.b64decode(inline)
            return self.read(settings[f"{kind}File"]) if settings.get(f"{kind}File") else None

        chain, key = pem("cert"), pem("key")
        ca = None if settings.get("insecure") else pem("ca")
        context = http.tls_context(ca, chain and key and chain + b"\n" + key)
        context.check_hostname = False  # It may be called by address here; its CA is still checked.
        return context


def probe(
    wiring: Wiring, connect: Connect, wanted: Sequence[Extender], cluster_dns: bool
) -> list[tuple[Extender, Finding]]:
    """Those that do not answer."""
    resolve = cache(lambda name: _service_address(connect, name) if cluster_dns else name)
    for extender in wanted:  # Ahead of the probes, whose time limit a first API call would use up.
        with contextlib.suppress(http.Unreachable, ValueError):
            resolve(host_of(extender))
    problems = Prober(lambda path: wiring.host.read(on_host(wiring, path)), resolve).problems(wanted)
    return [(each, as_finding(each, why)) for each, why in zip(wanted, problems, strict=True) if why]


def _service_address(connect: Connect, name: str) -> str:
    """The node's resolver knows no Service names, so the API server stands in for cluster DNS."""
    if not urls.names_a_service(f"http://{name}"):
        return name
    service, namespace = (*name.split("."), "kube-system")[:2]
    try:
        with connect() as api:
            address = api.service_address(service, namespace)
    except ApiError as error:
        raise http.Unreachable(f"{name} could not be looked up: {error}") from error
    if address is None or address == "None":
        raise http.Unreachable(f"{name} does not resolve: no Service {namespace}/{service} has a cluster IP")
    return http.bracketed(address)


def host_of(extender: Extender) -> str:
    return urlsplit(str(extender.get("urlPrefix", ""))).hostname or ""


def blocks_every_pod(extender: Extender) -> bool:
    return bool(extender.get("filterVerb")) and not any(map(extender.get, ("ignorable", "managedResources")))


def as_finding(extender: Extender, problem: str) -> Finding:
    message = f"the extender at {extender.get('urlPrefix')} does not answer: {problem}"
    if blocks_every_pod(extender):
        message += (
            ". It is not ignorable and has no managedResources, so no pod can be scheduled, not even its own"
        )
        remedy = "Start the extender first, or set `ignorable: true`."
        return Finding("error", "extender-blocks", message, remedy=remedy, forceable=True)
    skipped = extender.get("ignorable")
    effect = "pods are placed without it" if skipped else "the pods that it handles may wait"
    message += f". Until it does, {effect}"
    return Finding("warning", "extender-down", message, remedy="Install or start it.")
