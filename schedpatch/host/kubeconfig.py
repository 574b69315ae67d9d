"""Credentials from the node's kubeconfigs, whose paths are relative to the node's root."""

from __future__ import annotations

import base64
import posixpath
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from schedpatch.host import http
from schedpatch.host.root import Host
from schedpatch.model import Refused


@dataclass(frozen=True)
class Credentials:
    server: str
    ca: bytes | None
    certificate: bytes | None = field(repr=False)
    """The client's PEM chain and key."""
    token: str | None = field(repr=False)

    def tls(self) -> ssl.SSLContext:
        return http.tls_context(self.ca, self.certificate)


def read(host: Host, path: str) -> Credentials | None:
    """The current context's credentials, or None if the file holds none that can be used."""
    try:
        config = host.mapping(path)
        context = _named(config, "context", config.get("current-context"))
        cluster = _named(config, "cluster", context["cluster"])
        user = _named(config, "user", context["user"])

        def pem(section: dict[str, Any], key: str) -> bytes | None:
            if inline := section.get(f"{key}-data"):
                return base64.b64decode(inline)
            named = section.get(key)
            return host.read(posixpath.join(posixpath.dirname(path), named)) if named else None

        chain, key = pem(user, "client-certificate"), pem(user, "client-key")
        certificate = chain + b"\n" + key if chain and key else None
        ca = pem(cluster, "certificate-authority")
        # A token is never sent to a server that cannot be verified.
        return Credentials(cluster["server"].rstrip("/"), ca, certificate, user.get("token") if ca else None)
    except (Refused, LookupError, TypeError, ValueError, AttributeError):
        return None


def first_usable(host: Host, paths: Iterable[str]) -> Credentials | None:
    return next(filter(None, (read(host, path) for path in paths)), None)


def _named(config: dict[str, Any], kind: str, name: str | None) -> dict[str, Any]:
    matches: list[dict[str, Any]] = [
        entry[kind] or {} for entry in config[f"{kind}s"] if not name or entry["name"] == name
    ]
    return matches[0]
