"""Who a client is, and which API server it talks to."""

import ssl
from dataclasses import dataclass, field

from schedpatch.host import http


@dataclass(frozen=True)
class Credentials:
    server: str
    ca: bytes | None
    certificate: bytes | None = field(repr=False)
    """The client's PEM chain and key."""
    token: str | None = field(repr=False)

    def tls(self) -> ssl.SSLContext:
        return http.tls_context(self.ca, self.certificate)
