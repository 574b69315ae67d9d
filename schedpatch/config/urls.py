"""Extender URLs."""

import re
from urllib.parse import urlsplit

_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f.]*:[\w:.%]+")
# Last labels that mark a name as DNS proper rather than SERVICE.NAMESPACE. Two-letter ones do too.
_DOMAINS = frozenset(
    """
    app biz cloud com corp edu example gov home info internal intranet invalid lan local localdomain
    localhost net org
    """.split()  # noqa: SIM905
)


def url_problem(url: str) -> str | None:
    """Why the scheduler could not call this URL prefix. Never quotes it: it may hold a password."""
    if not url.isprintable() or " " in url:
        return "holds a space or a control character"
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return "has a bad host or port"
    if parts.scheme not in ("http", "https"):
        return "must start with http:// or https://"
    if not _HOST.fullmatch(parts.hostname or "") or port == 0:
        return "has a bad host or port"
    if "?" in url or "#" in url:
        return "cannot have a query or a fragment, since the verb is appended to it"
    return None


def without_password(url: str) -> str:
    return re.sub(r"^([^/]*//).*@", r"\1***@", url)


def identity(url: str) -> str:
    """The scheduler drops trailing slashes before it appends a verb."""
    return url.rstrip("/")


def names_a_service(url: str) -> bool:
    """Whether only cluster DNS is likely to resolve the URL's host."""
    host = "" if url_problem(url) else (urlsplit(url).hostname or "")
    labels = host.rstrip(".").split(".")
    if "svc" in labels[2:3]:
        return True
    is_address = ":" in host or labels[-1].isdecimal()
    is_domain = labels[-1] in _DOMAINS or (len(labels) == 2 and len(labels[-1]) == 2)
    return bool(host) and len(labels) <= 2 and not (is_address or is_domain or host.endswith("."))
