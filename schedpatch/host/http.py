"""HTTP for probes and for the API client. It never uses a proxy."""

import contextlib
import json
import os
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import httpx2

from schedpatch.host import trace

MAX_REPLY_BYTES = 16 * 2**20


class Unreachable(Exception):
    """No HTTP answer came."""


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes

    def json(self) -> dict[str, Any]:
        """The body as a JSON object; empty if it is anything else."""
        try:
            data = json.loads(self.body)
        except ValueError:
            return {}
        return data if isinstance(data, dict) else {}


class Transport(httpx2.HTTPTransport):
    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        with trace.timed("request", method=request.method, url=str(request.url)) as outcome:
            response = super().handle_request(request)
            outcome["status"] = response.status_code
        return response


def bracketed(address: str) -> str:
    """As it stands in a URL."""
    return f"[{address}]" if ":" in address else address


def tls_context(ca: bytes | None = None, certificate: bytes | None = None) -> ssl.SSLContext:
    """Verify against `ca`, if any, and present `certificate`: a PEM chain and its key."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            context.load_verify_locations(cadata=ca.decode("ascii", "ignore"))
        else:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if certificate:
            with _in_memory(certificate) as path:
                context.load_cert_chain(path, password=bytes)
    except (ssl.SSLError, ValueError) as error:
        raise Unreachable(f"unusable certificate or key ({error})") from error
    return context


def request(
    url: str,
    *,
    timeout: float,
    tls: ssl.SSLContext | None = None,
    body: Mapping[str, Any] | None = None,
    token: str | None = None,
    peer_check: Callable[[int], None] | None = None,
) -> Reply:
    """GET, or POST `body`. `peer_check` is given our own port while the connection is still open."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    transport = Transport(verify=tls or tls_context())
    try:
        with (
            httpx2.Client(transport=transport, timeout=timeout, trust_env=False, headers=headers) as client,
            client.stream("GET" if body is None else "POST", url, json=body) as response,
        ):
            if peer_check:
                peer_check(response.extensions["network_stream"].get_extra_info("client_addr")[1])
            return Reply(response.status_code, next(response.iter_bytes(MAX_REPLY_BYTES), b""))
    except httpx2.TimeoutException as error:
        raise Unreachable(f"no answer within {timeout:g} s") from error
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise Unreachable(re.sub(r"^\[Errno -?\d+\] ", "", str(error))) from error


@contextlib.contextmanager
def _in_memory(content: bytes) -> Iterator[str]:
    """A path for OpenSSL to read a key from, which never touches a disk."""
    with os.fdopen(os.memfd_create("key"), "wb") as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
