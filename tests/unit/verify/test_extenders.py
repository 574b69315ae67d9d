"""The probe that calls an extender as the scheduler would, against real servers on loopback."""

import base64
import contextlib
import select
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest

from schedpatch.verify import extenders
from schedpatch.verify.client import Client
from tests.support.fakes.loopback import serving

NAME = "extender.test"
CA = {"caFile": "ca.crt"}


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """Nothing here is meant to time out, however busy the machine is."""
    monkeypatch.setattr(extenders, "TIMEOUT_SECONDS", 20)


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pki")

    def issue(name, *options, subject=None):
        command = "openssl req -x509 -days 1 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split()  # noqa: SIM905
        files = ["-keyout", f"{name}.key", "-out", f"{name}.crt", "-subj", f"/CN={subject or name}"]
        subprocess.run([*command, *files, *options], cwd=folder, check=True, capture_output=True)

    signed = ("-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=critical,CA:FALSE")
    issue("ca")
    issue("stranger")
    issue("server", *signed, "-addext", f"subjectAltName=DNS:{NAME}")
    issue("common-name", *signed, subject=NAME)
    issue("client", *signed)
    return folder


@pytest.fixture
def secure(pki):
    """Starts a server, and returns its port."""

    def start(certificate="server", wants_client=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pki / f"{certificate}.crt", pki / f"{certificate}.key")
        context.load_verify_locations(pki / "ca.crt")
        context.verify_mode = ssl.CERT_REQUIRED if wants_client else ssl.CERT_NONE
        return int(stack.enter_context(serving(lambda *request: (200, {}), context)).rpartition(":")[2])

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def problem(pki):
    """Every name is this machine's."""

    def ask(url, roots="stranger.crt", proxies=(), **settings):
        def read(name):
            return (pki / name).read_bytes()

        view = Client(read, lambda name: "127.0.0.1", dict(proxies), read(roots))
        return extenders.problems(view, [{"urlPrefix": url, "filterVerb": "filter"} | settings])[0]

    return ask


@contextlib.contextmanager
def tunnel(port):
    """A proxy that joins every CONNECT to that port. Yields its URL, and what it was asked for."""
    asked = []

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            asked.append(self.request.recv(4096).split()[1].decode())
            with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.request, self.request: far}
                while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                    other[ready].sendall(data)

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", asked
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("host", "settings", "fault"),
    [
        (NAME, {"tlsConfig": CA}, None),
        ("other.test", {"tlsConfig": CA}, "Hostname mismatch"),
        ("127.0.0.1", {"tlsConfig": CA}, "IP address mismatch"),
        ("127.0.0.1", {"tlsConfig": CA | {"serverName": NAME}}, None),
        (NAME, {"tlsConfig": CA | {"serverName": "other.test"}}, "Hostname mismatch"),
        (NAME, {"tlsConfig": {"caFile": "server.crt"}}, None),
        (NAME, {"tlsConfig": {"caFile": "stranger.crt"}, "roots": "ca.crt"}, "verify failed"),
        (NAME, {"tlsConfig": {"caFile": "stranger.crt"}, "enableHTTPS": True}, "verify failed"),
        (NAME, {"tlsConfig": {"caFile": "ca.key"}}, "unusable certificate"),
        (NAME, {}, "verify failed"),
        (NAME, {"roots": "ca.crt"}, None),
        ("other.test", {"enableHTTPS": True}, None),
        ("other.test", {"tlsConfig": {"insecure": True}}, None),
    ],
)
def test_a_certificate_is_checked_as_the_scheduler_checks_it(secure, problem, host, settings, fault):
    found = problem(f"https://{host}:{secure()}", **settings)

    assert fault in found if fault else found is None


def test_a_common_name_is_not_a_host_name(secure, problem):
    assert "Hostname mismatch" in problem(f"https://{NAME}:{secure('common-name')}", tlsConfig=CA)


def test_a_client_certificate_is_presented(secure, problem, pki):
    url = f"https://{NAME}:{secure(wants_client=True)}"
    key = base64.b64encode((pki / "client.key").read_bytes()).decode()

    assert problem(url, tlsConfig=CA) is not None
    assert problem(url, tlsConfig=CA | {"certFile": "client.crt", "keyData": key}) is None


def test_https_goes_through_the_pods_proxy_unless_it_is_exempt(secure, problem):
    port = secure()
    with tunnel(port) as (proxy, asked):
        url, proxies = f"https://{NAME}:{port}", {"HTTPS_PROXY": proxy}

        assert problem(url, tlsConfig=CA, proxies=proxies | {"NO_PROXY": ".test"}) is None and asked == []
        assert problem(url, tlsConfig=CA, proxies=proxies) is None and asked == [f"{NAME}:{port}"]
        assert "verify failed" in problem(url, proxies=proxies)


def test_a_proxy_that_cannot_reach_it_is_noticed_and_the_host_header_keeps_its_name(problem):
    headers = []
    with (
        serving(lambda *request: (200, {}), headers=headers) as url,
        serving(lambda *request: (502, {})) as proxy,
    ):
        url = url.replace("127.0.0.1", NAME)

        assert problem(url, proxies={"HTTP_PROXY": proxy}) == "/filter answers 502"
        assert problem(url, proxies={"HTTP_PROXY": proxy, "NO_PROXY": NAME}) is None
    assert [each["Host"] for each in headers] == [url.removeprefix("http://")]


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ((200, b"<html>"), "/filter answers with something other than JSON"),
        ((200, b"\xff"), "/filter answers with something other than JSON"),
        ((403, b""), "/filter answers 403"),
        ((200, b" {}trailing"), None),
        ((200, b""), None),
        ((500, b"no nodes"), None),
    ],
)
def test_an_answer_is_faulted_only_if_no_extender_would_give_it(problem, reply, fault):
    with serving(lambda *request: reply) as url:
        assert problem(url) == fault


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"prioritizeVerb": "rank"}, [("POST", "/filter", ["Pod", "Nodes"])]),
        ({"nodeCacheCapable": True}, [("POST", "/filter", ["Pod", "NodeNames"])]),
        ({"filterVerb": "", "prioritizeVerb": "rank"}, [("POST", "/rank", ["Pod", "Nodes"])]),
        ({"bindVerb": "bind"}, [("POST", "/filter", ["Pod", "Nodes"]), ("OPTIONS", "/bind", [])]),
        ({"filterVerb": "", "bindVerb": "bind", "preemptVerb": "preempt"}, [("OPTIONS", "/", [])]),
    ],
)
def test_nothing_that_has_an_effect_is_posted_to(problem, settings, expected):
    calls = []
    with serving(lambda method, path, body: calls.append((method, path, list(body))) or (200, {})) as url:
        assert problem(url, **settings) is None
    assert calls == expected


@pytest.mark.parametrize(("unexpected_method", "fault"), [(405, "/bind answers 404"), (404, None)])
def test_a_binders_404_counts_only_from_a_router_that_tells_paths_from_methods(
    problem, unexpected_method, fault
):
    def route(method, path, body):
        return 404 if path != "/filter" else 200 if method == "POST" else unexpected_method, {}

    with serving(route) as url:
        assert problem(url, bindVerb="bind") == fault


def test_a_probe_that_never_returns_is_given_up_on(monkeypatch):
    monkeypatch.setattr(extenders, "TIMEOUT_SECONDS", 0.01)
    released = threading.Event()
    view = Client(lambda path: released.wait() and b"unusable", lambda name: name)

    found = extenders.problems(view, [{"urlPrefix": "https://127.0.0.1", "tlsConfig": CA}])
    released.set()

    assert found == ["its name did not resolve, or it did not answer, in time"]


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"bindVerb": "bind", "ignorable": True}, "extender-blocks", "It binds pods"),
        ({"filterVerb": "filter", "ignorable": True}, "extender-down", "pods are placed without it"),
        ({"bindVerb": "bind", "ignorable": True, "managedResources": [{}]}, "extender-down", "may wait"),
    ],
)
def test_ignorable_does_not_cover_binding(settings, code, words):
    found = extenders.as_finding(settings, "down", None)

    assert found.code == code and words in found.message


@pytest.mark.parametrize(
    ("given", "seconds"), [({}, 5), ({"httpTimeout": "0s"}, 5), ({"httpTimeout": "1m30s"}, 90)]
)
def test_the_timeout_has_the_schedulers_default(given, seconds):
    assert extenders.timeout_of(given) == seconds
