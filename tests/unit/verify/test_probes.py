"""Health and extender probes, against real processes on loopback."""

import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from schedpatch.host.processes import Instance
from schedpatch.model import KubeVersion
from schedpatch.verify import extenders, health
from schedpatch.verify.client import Client

SERVER = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        self.send_response(200 if self.path in ("/healthz", "/filter") else 404)
        self.send_header("Content-Length", "0")
        self.end_headers()
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.do_GET()
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
"""


@pytest.fixture
def serve():
    started = []

    def start():
        started.append(
            subprocess.Popen(
                [sys.executable, "-c", SERVER], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        )
        port = int(started[-1].stdout.readline())
        return Instance.of(started[-1].pid), port

    yield start
    for process in started:
        process.kill()
        process.communicate()


def node_with(minor=34, **flags):
    return SimpleNamespace(
        version=KubeVersion(minor), flags={name.replace("_", "-"): value for name, value in flags.items()}
    )


def test_a_200_counts_only_from_the_process_that_is_asked_about(serve):
    (old, port), (new, _) = serve(), serve()
    url = health.endpoint(node_with(secure_port="0", port=str(port)))[0]
    assert health.problem_with(url, old) is None
    assert "answered by another process" in health.problem_with(url, new)


@pytest.mark.parametrize(
    ("node", "url"),
    [
        (node_with(), "https://127.0.0.1:10259"),
        (node_with(bind_address="::"), "https://127.0.0.1:10259"),
        (node_with(bind_address="::1", secure_port="9"), "https://[::1]:9"),
        (node_with(8, address="127.0.0.1"), "http://127.0.0.1:10251"),
    ],
)
def test_the_endpoint_follows_the_flags(node, url):
    assert health.endpoint(node)[0] == url


def test_extenders_that_answer_hang_refuse_or_have_no_such_path(serve):
    _, port = serve()
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        places = [port, f"{port}/wrong", silent.getsockname()[1], closed.getsockname()[1]]
        wanted = [{"urlPrefix": f"http://127.0.0.1:{place}/", "filterVerb": "filter"} for place in places]
        problems = extenders.problems(Client(read=lambda path: None, resolve=lambda name: name), wanted)
    assert problems == [None, "/filter answers 404", "no answer within 1 s", "Connection refused"]


@pytest.mark.parametrize(
    ("settings", "severity"),
    [
        ({"filterVerb": "filter"}, "error"),
        ({"filterVerb": "filter", "ignorable": True}, "warning"),
        ({"filterVerb": "filter", "managedResources": [{"name": "a.b/c"}]}, "warning"),
        ({"prioritizeVerb": "prioritize"}, "warning"),
    ],
)
def test_only_a_dead_extender_that_would_block_every_pod_is_an_error(settings, severity):
    assert extenders.as_finding(settings, "down", None).severity == severity
