"""HTTP for probes and for the API client. Proxy environment variables are ignored."""

import json
import os
import re
import ssl
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import httpx2

from schedpatch.host import memory_file, trace

MAX_REPLY_BYTES = 16 * 2**20


class Unreachable(Exception):
    """The request got no HTTP response."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes

    def json(self) -> dict[str, Any]:
        """Return the body as a JSON object, or an empty dict if it is anything else."""
        try:
            data = json.loads(self.body)
        except ValueError:
            return {}
        return data if isinstance(data, dict) else {}


@dataclass(frozen=True)
class Route:
    proxy: str | None = None
    host: str | None = None
    """The Host header, for a URL in which the host name was replaced by its address."""
    server_name: str | None = None
    """The name that the server's certificate must have."""


DIRECT = Route()


class Transport(httpx2.HTTPTransport):
    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        with trace.timed("request", method=request.method, url=str(request.url)) as outcome:
            response = super().handle_request(request)
            outcome["status"] = response.status_code
        return response


def bracketed(address: str) -> str:
    """Return an address as a URL needs it: in brackets if it is IPv6."""
    return f"[{address}]" if ":" in address else address


def tls_context(
    ca: bytes | None = None, certificate: bytes | None = None, *, system_roots: bool = False
) -> ssl.SSLContext:
    """Return a context that verifies against `ca`, if any, and presents `certificate` (PEM chain and key)."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            context.load_verify_locations(cadata=ca.decode("ascii", "ignore"))
        elif system_roots:
            context.load_default_certs()
        else:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if certificate:
            # OpenSSL reads a key only from a path, and this one must never touch a disk.
            with os.fdopen(memory_file.create("key"), "wb") as file:
                file.write(certificate)
                file.flush()
                context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password=bytes)
    except (ssl.SSLError, ValueError) as error:
        raise Unreachable(f"unusable certificate or key ({error})") from error
    return context


def request(
    url: str,
    *,
    timeout: float,
    method: str = "GET",
    route: Route = DIRECT,
    tls: ssl.SSLContext | None = None,
    body: Mapping[str, Any] | None = None,
    token: str | None = None,
    peer_check: Callable[[int], None] | None = None,
) -> Reply:
    """Send one request. `peer_check` is called with the client's port while the connection is open."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    headers |= {"Host": route.host} if route.host else {}
    extensions = {"sni_hostname": route.server_name} if route.server_name and not route.proxy else {}
    try:
        transport = Transport(verify=tls or tls_context(), proxy=route.proxy)
        with (
            httpx2.Client(transport=transport, timeout=timeout, trust_env=False, headers=headers) as client,
            client.stream(method, url, json=body, extensions=extensions) as response,
        ):
            if peer_check:
                peer_check(response.extensions["network_stream"].get_extra_info("client_addr")[1])
            return Reply(response.status_code, next(response.iter_bytes(MAX_REPLY_BYTES), b""))
    except httpx2.TimeoutException as error:
        raise Unreachable(f"no answer within {timeout:g} s") from error
    except httpx2.RemoteProtocolError as error:  # Its text may quote whatever service has that port.
        raise Unreachable("it hung up, or answered with something other than HTTP") from error
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError, ImportError) as error:
        raise Unreachable(re.sub(r"^\[Errno -?\d+\] ", "", str(error))) from error
