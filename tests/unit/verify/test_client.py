"""The scheduler's view of the network: its proxies, roots, hosts file and cluster DNS."""

import base64
import contextlib
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from schedpatch.cluster.errors import ApiError
from schedpatch.host.http import Unreachable
from schedpatch.model import ClusterDns
from schedpatch.verify import client
from schedpatch.verify.client import Client
from tests.support.fakes.dns import cluster_dns

PROXIES = {
    "HTTP_PROXY": "plain:3128",
    "HTTPS_PROXY": "https://secure",
    "NO_PROXY": ".svc, 10.96.0.0/12,db:81",
}
DNS = ClusterDns(("127.0.0.1",), "corp.test")


def view(files=(), environment=(), dns=None, services=("kube-system/csi", "storage/csi")):
    """`services` of None is an API server that is down."""

    def service_address(name, namespace):
        if services is None:
            raise ApiError("down")
        return "" if f"{namespace}/{name}" in services else None

    instance = SimpleNamespace(read=dict(files).get, environment=lambda: dict(environment))
    api = contextlib.nullcontext(SimpleNamespace(service_address=service_address))
    return client.of(
        SimpleNamespace(node=SimpleNamespace(dns=dns, environment={}, version=None)),
        instance,
        lambda: api,
        dns is not None,
    )


@pytest.fixture
def records(monkeypatch):
    with cluster_dns(SimpleNamespace(write=lambda *args: None), monkeypatch) as records:
        yield records


@pytest.mark.parametrize(
    ("url", "proxy"),
    [
        ("http://extender.test", "http://plain:3128"),
        ("https://extender.test", "https://secure"),
        ("http://10.112.0.1", "http://plain:3128"),
        ("http://db:82", "http://plain:3128"),
        ("http://db:81", None),
        ("http://csi.storage.svc:80", None),
        ("http://10.111.0.1:80", None),
        ("http://localhost:80", None),
        ("http://127.0.0.9", None),
        ("http://[::1]:80", None),
    ],
)
def test_the_proxy_is_chosen_as_go_chooses_it(url, proxy):
    assert view(environment=PROXIES).proxy_for(urlsplit(url)) == proxy


def test_proxies_and_roots_are_the_pods(monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "ours")
    files = {"/own.pem": b"own", client.ROOTS[1]: b"usual"}
    variables = {"HTTPS_PROXY": "upper", "https_proxy": "lower", "no_proxy": "a", "SSL_CERT_FILE": "/own.pem"}

    assert view(files, variables).proxies == {"HTTPS_PROXY": "upper", "NO_PROXY": "a"}
    assert (view(files, variables).roots, view(files).roots, view().roots) == (b"own", b"usual", None)
    without_a_scheduler = client.of(
        SimpleNamespace(node=SimpleNamespace(environment={}, version=None)), None, None, False
    )
    assert (without_a_scheduler.proxies, without_a_scheduler.roots) == ({}, None)


def test_the_pods_hosts_file_comes_first_and_the_nodes_resolver_last():
    hosts = b"# 10.0.0.1 csi\n\n::1 localhost\n10.0.0.2 other csi # alias\nfd00::3 six\n"
    pod = view({"/etc/hosts": hosts}, dns=DNS)

    assert pod.routed("http://csi:80/x") == "http://10.0.0.2:80/x"
    assert pod.routed("https://six/x") == "https://[fd00::3]/x"
    assert [pod.resolve(name) for name in ("localhost", "10.0.0.9")] == ["localhost", "10.0.0.9"]
    assert view().resolve("csi.storage.svc") == "csi.storage.svc"


def test_cluster_dns_is_searched_as_from_kube_system(records):
    records |= {"csi.kube-system.svc.corp.test": "10.96.0.1", "csi.storage.svc.corp.test": "10.96.0.2"}
    names = ("csi", "csi.storage", "csi.storage.svc", "csi.storage.svc.corp.test")

    assert [view(dns=DNS).resolve(name) for name in names] == ["10.96.0.1", *["10.96.0.2"] * 3]
    assert view(dns=DNS, services=None).resolve("csi") == "10.96.0.1"

    records["example.com"] = "10.0.0.7"
    assert view(dns=DNS).resolve("example.com") == "10.0.0.7"


@pytest.mark.parametrize(
    ("dns", "name", "reason"),
    [
        (DNS, "gone.storage", "no Service storage/gone has a cluster IP"),
        (DNS, "csi.storage", "cluster DNS does not know it"),
        (DNS, "csi", "cluster DNS at 127.0.0.1 does not answer"),
        (ClusterDns(), "csi", "the kubelet is given no cluster DNS"),
    ],
)
def test_a_name_that_does_not_resolve_says_why_and_is_asked_once(records, monkeypatch, dns, name, reason):
    records["csi.kube-system.svc.corp.test"] = None
    monkeypatch.setattr(client, "DNS_SECONDS", 0.05 if name == "csi" else 10)
    pod = view(dns=dns)

    for _ in range(2):
        with pytest.raises(Unreachable, match=f"^{name} does not resolve: {reason}$"):
            pod.resolve(name)
        records |= {"csi.kube-system.svc.corp.test": "10.96.0.1", "csi.storage.svc.corp.test": "10.96.0.2"}


def test_a_self_contained_extender_names_no_file_and_needs_no_resolver():
    def encoded(text):
        return base64.b64encode(text).decode()

    pod = Client({"/ca": b"ca", "/key": b"file"}.get, lambda name: "10.96.0.2")
    tls = {"caFile": "/ca", "keyFile": "/key", "keyData": encoded(b"inline")}

    assert pod.self_contained({"urlPrefix": "https://csi.storage:8/x", "weight": 2, "tlsConfig": tls}) == {
        "urlPrefix": "https://10.96.0.2:8/x",
        "weight": 2,
        "tlsConfig": {"caData": encoded(b"ca"), "keyData": encoded(b"inline"), "serverName": "csi.storage"},
    }
    named = pod.self_contained({"urlPrefix": "https://csi", "tlsConfig": {"serverName": "own"}})
    assert named["tlsConfig"] == {"serverName": "own"}


def test_an_extender_that_does_not_resolve_or_is_behind_a_proxy_keeps_its_name():
    extender = {"urlPrefix": "http://csi"}

    assert view(dns=ClusterDns()).self_contained(extender) == extender
    assert view({"/etc/hosts": b"10.0.0.2 csi"}, PROXIES).self_contained(extender) == extender
