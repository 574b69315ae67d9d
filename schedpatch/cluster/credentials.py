"""The address of an API server, and the credentials for it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Credentials:
    server: str
    ca: bytes | None
    certificate: bytes | None = field(repr=False)
    """The client's PEM chain and key."""
    token: str | None = field(repr=False)
