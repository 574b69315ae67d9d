"""Check and rewrite extender URLs, and recognise those that name a Service."""

import re
from urllib.parse import urlsplit

_HOST = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?|[0-9a-f.]*:[\w:.%]+")
# A name that ends in one of these, or in two letters, is a domain name and not SERVICE.NAMESPACE.
_DOMAINS = frozenset(
    """
    app biz cloud com corp edu example gov home info internal intranet invalid lan local localdomain
    localhost net org
    """.split()  # noqa: SIM905
)


def url_problem(url: str) -> str | None:
    """Return why the scheduler could not call this URL, without quoting it: it may hold a password."""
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


def canonical(url: str) -> str:
    """Return the URL without trailing slashes, which the scheduler drops before it appends a verb."""
    return url.rstrip("/")


def host_of(url: str) -> str:
    return "" if url_problem(url) else urlsplit(url).hostname or ""


def is_https(url: str) -> bool:
    return url.lower().startswith("https:")


def at_address(url: str, address: str) -> str:
    parts = urlsplit(url)
    user, at, _ = parts.netloc.rpartition("@")
    host, port = f"[{address}]" if ":" in address else address, f":{parts.port}" if parts.port else ""
    return parts._replace(netloc=f"{user}{at}{host}{port}").geturl()


def is_service_domain(host: str) -> bool:
    return "svc" in host.split(".")[2:3]


def service_in(host: str) -> tuple[str, str] | None:
    """Return the Service and namespace that cluster DNS would resolve this to in the scheduler's pod."""
    labels = host.split(".")
    is_short = len(labels) <= 2 and all(labels) and ":" not in host and not labels[-1].isdecimal()
    if is_service_domain(host) or (is_short and host != "localhost"):
        return labels[0], (*labels, "kube-system")[1]
    return None


def names_a_service(url: str) -> bool:
    """Guess from its spelling whether a URL names a Service, for when DNS cannot be asked."""
    host = host_of(url)
    last = host.rpartition(".")[2]
    is_domain = last in _DOMAINS or ("." in host and len(last) == 2)
    return is_service_domain(host) or (service_in(host) is not None and not is_domain)
