"""One-shot HTTP probes. They never use a proxy, and cost little to import."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import ssl
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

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
    parts = urlsplit(url)
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    try:
        address = parts.netloc.rpartition("@")[2]
        if parts.scheme == "https":
            context = tls or tls_context()
            connection: http.client.HTTPConnection = http.client.HTTPSConnection(
                address, timeout=timeout, context=context
            )
        else:
            connection = http.client.HTTPConnection(address, timeout=timeout)
        with contextlib.closing(connection):
            payload = None if body is None else json.dumps(body)
            connection.request("GET" if body is None else "POST", parts.path or "/", payload, headers)
            own_port = connection.sock.getsockname()[1]
            response = connection.getresponse()
            reply = Reply(response.status, response.read(MAX_REPLY_BYTES))
            if peer_check:
                peer_check(own_port)
            return reply
    except TimeoutError as error:
        raise Unreachable(f"no answer within {timeout:g} s") from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise Unreachable(getattr(error, "strerror", None) or str(error)) from error


@contextlib.contextmanager
def _in_memory(content: bytes) -> Iterator[str]:
    """A path for OpenSSL to read a key from, which never touches a disk."""
    with os.fdopen(os.memfd_create("key"), "wb") as file:
        file.write(content)
        file.flush()
        yield f"/proc/self/fd/{file.fileno()}"
