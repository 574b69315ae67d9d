"""Imitate the scheduler's HTTP client: its TLS files, proxies, resolver and trusted roots."""

import base64
import contextlib
import ipaddress
import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import SplitResult, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from schedpatch.cluster.connect import Connect
from schedpatch.cluster.errors import ApiError
from schedpatch.config import urls
from schedpatch.host import Instance, http
from schedpatch.model import ClusterDns, KubeVersion, LaunchRequirements
from schedpatch.wiring.protocol import Wiring, on_host

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
# Where Go looks for trusted roots, in its order.
ROOTS = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
DNS_SECONDS = 1.0
DNS_DOTS = 5


@dataclass(frozen=True)
class Client:
    read: Callable[[str], bytes | None]
    """Reads a file that an extender's `tlsConfig` names."""
    resolve: Callable[[str], str]
    """Returns a host's address, or its name if the node can resolve that. Raises `http.Unreachable`."""
    proxies: Mapping[str, str] = field(default_factory=dict)
    roots: bytes | None = None
    """The trusted CA bundle, or None for this machine's."""
    version: KubeVersion | None = None

    def pem(self, tls: Mapping[str, Any], kind: str) -> bytes | None:
        if inline := tls.get(f"{kind}Data"):
            return base64.b64decode(inline)
        return self.read(tls[f"{kind}File"]) if tls.get(f"{kind}File") else None

    def ca_and_certificate(self, tls: Mapping[str, Any]) -> tuple[bytes | None, bytes | None]:
        ca, chain, key = (self.pem(tls, kind) for kind in ("ca", "cert", "key"))
        return ca, chain + b"\n" + key if chain and key else None

    def proxy_for(self, url: SplitResult) -> str | None:
        proxy, exempt = self.proxies.get(f"{url.scheme.upper()}_PROXY"), self.proxies.get("NO_PROXY", "")
        if not proxy or url.hostname == "localhost" or proxy_bypass_environment(url.netloc, {"no": exempt}):
            return None
        for network in ("127.0.0.0/8", "::1", *exempt.split(",")):
            with contextlib.suppress(ValueError):  # Not an address, or not a range.
                if ipaddress.ip_address(url.hostname or "") in ipaddress.ip_network(network.strip(), False):
                    return None
        return proxy if "://" in proxy else f"http://{proxy}"

    def self_contained(self, extender: dict[str, Any]) -> dict[str, Any]:
        """Return the extender with its TLS files inlined and its host resolved, for a sandboxed scheduler."""
        prefix, tls = extender.get("urlPrefix", ""), extender.get("tlsConfig") or {}
        inline = {f"{kind}Data": self.pem(tls, kind) for kind in ("ca", "cert", "key")}
        tls = {key: value for key, value in tls.items() if not key.endswith("File")}
        tls |= {key: base64.b64encode(pem).decode() for key, pem in inline.items() if pem}
        with contextlib.suppress(http.Unreachable, ValueError):  # The sandboxed scheduler will fail alike.
            if (routed := self.routed(prefix)) != prefix:
                tls["serverName"], prefix = tls.get("serverName") or urlsplit(prefix).hostname, routed
        return extender | {"urlPrefix": prefix} | ({"tlsConfig": tls} if tls else {})

    def routed(self, prefix: str) -> str:
        """Return the URL with its host resolved as the scheduler would, unless it goes through a proxy."""
        url = urlsplit(prefix)
        if self.proxy_for(url) or (address := self.resolve(url.hostname or "")) == url.hostname:
            return prefix
        return urls.at_address(prefix, address)


def of(
    wiring: Wiring,
    instance: Instance | None,
    connect: Connect,
    cluster_dns: bool,
    needs: LaunchRequirements | None = None,
) -> Client:
    """Build the client from the node's settings and the running scheduler's environment, if there is one."""
    environment = wiring.node.environment or (instance.environment() if instance else {})
    proxies = {
        n: value for n in PROXY_VARIABLES if (value := environment.get(n) or environment.get(n.lower()))
    }
    bundles = (environment.get("SSL_CERT_FILE"), *ROOTS)
    roots = next((found for path in bundles if instance and path and (found := instance.read(path))), None)
    hosts = ((instance and instance.read("/etc/hosts")) or b"").decode(errors="replace")
    failures: dict[str, http.Unreachable] = {}  # Cached too, since each may have taken a timeout.

    @cache
    def resolve(name: str) -> str:
        if name not in failures:
            try:
                return _resolve(hosts, wiring.node.dns if cluster_dns else None, connect, name)
            except http.Unreachable as error:
                failures[name] = error
        raise failures[name]

    def read(path: str) -> bytes | None:
        return wiring.host.read((needs and needs.mounted_from(path)) or on_host(wiring, path))

    return Client(read, resolve, proxies, roots, wiring.node.version)


def _resolve(hosts: str, dns: ClusterDns | None, connect: Connect, name: str) -> str:
    for line in hosts.splitlines():
        address, *names = line.partition("#")[0].split() or [""]
        if name in names and name != "localhost":
            return address
    if dns is None or name == "localhost":
        return name
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(name)
        return name
    try:
        return _query_cluster_dns(dns, name)  # A pod with cluster DNS uses it for every name.
    except http.Unreachable:
        _require_service(connect, name)
        raise


def _require_service(connect: Connect, name: str) -> None:
    """Raise if the name is that of a missing Service, so that DNS is not blamed for it."""
    if not (urls.names_a_service(f"http://{name}") and (service := urls.service_in(name))):
        return
    with contextlib.suppress(ApiError), connect() as api:
        if api.service_address(*service) is None:
            message = f"{name} does not resolve: no Service {service[1]}/{service[0]} has a cluster IP"
            raise http.Unreachable(message)


def _query_cluster_dns(settings: ClusterDns, name: str) -> str:
    import dns.exception  # Few schedulers use cluster DNS, and the library is slow to import.
    import dns.name
    import dns.resolver

    if not settings.servers:
        raise http.Unreachable(f"{name} does not resolve: the kubelet is given no cluster DNS")
    resolver = dns.resolver.Resolver(configure=False)
    resolver.nameservers, resolver.ndots = list(settings.servers), DNS_DOTS
    resolver.search = [
        dns.name.from_text(part + settings.domain) for part in ("kube-system.svc.", "svc.", "")
    ]
    try:
        return next(
            resolver.resolve_name(name, socket.AF_UNSPEC, search=True, lifetime=DNS_SECONDS).addresses()
        )
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer) as error:
        raise http.Unreachable(f"{name} does not resolve: cluster DNS does not know it") from error
    except dns.exception.DNSException as error:
        where = ", ".join(settings.servers)
        raise http.Unreachable(f"{name} does not resolve: cluster DNS at {where} does not answer") from error
