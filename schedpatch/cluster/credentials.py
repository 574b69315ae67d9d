"""Credentials from the node's kubeconfigs, whose paths are relative to the node's root."""

import base64
import posixpath
import ssl
from collections.abc import Iterable
from dataclasses import dataclass, field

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
    from lightkube import ConfigError, KubeConfig  # Slow to import, and many commands never ask a cluster.

    def pem(inline: str | None, file: str | None) -> bytes | None:
        if inline:
            return base64.b64decode(inline)
        return host.read(posixpath.join(posixpath.dirname(path), file)) if file else None

    try:
        configs = KubeConfig.from_dict(host.mapping(path))
        config = configs.get(configs.current_context or next(iter(configs.contexts), None))
        if not (config and (user := config.user)):
            return None
        chain, key = pem(user.client_cert_data, user.client_cert), pem(user.client_key_data, user.client_key)
        ca = pem(config.cluster.certificate_auth_data, config.cluster.certificate_auth)
    except (Refused, ConfigError, LookupError, TypeError, ValueError):
        return None
    certificate = chain + b"\n" + key if chain and key else None
    # A token is never sent to a server that cannot be verified.
    return Credentials(config.cluster.server.rstrip("/"), ca, certificate, user.token if ca else None)


def first_usable(host: Host, paths: Iterable[str]) -> Credentials | None:
    return next(filter(None, (read(host, path) for path in paths)), None)
