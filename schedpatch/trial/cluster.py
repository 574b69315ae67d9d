"""A cluster in memory, and the loopback API through which a scheduler sees it. It only records."""

import contextlib
import json
import secrets
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec

from schedpatch.config.documents import dig

Object = dict[str, Any]
_POD_LIST = {"apiVersion": "v1", "kind": "PodList"}  # Up to 1.18, this one list must say what it is.
_NOT_FOUND = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}


def key_of(item: Object) -> str:
    return f"{item['metadata'].get('namespace', '')}/{item['metadata']['name']}"


class Cluster:
    def __init__(self, objects: Mapping[str, Sequence[Object]]) -> None:
        """`objects` are by resource, such as `nodes`. Any other resource has none."""
        self.objects = objects
        self.pods = {key_of(pod): pod for pod in objects.get("pods", ())}
        self.bound: dict[str, str] = {}
        """The node of each pod that the scheduler has bound."""
        self.reasons: dict[str, str] = {}
        """The scheduler's own words for each pod that it could not place."""
        self.listed = threading.Event()
        """Set once the scheduler has got as far as asking for the nodes."""
        self.news = threading.Event()
        self.closed = threading.Event()

    def bind(self, pod: str, binding: Object) -> None:
        self.bound[pod] = binding["target"]["name"]
        self.news.set()

    def report(self, pod: str, update: Object) -> None:
        for condition in dig(update, "status", "conditions") or ():
            if condition.get("type") == "PodScheduled" and condition.get("message"):
                self.reasons[pod] = condition["message"]
                self.news.set()


@contextlib.contextmanager
def serving(cluster: Cluster) -> Iterator[str]:
    """Yields the server's URL. Its path is a secret, since any process on the node can reach the port."""
    server = _Server(cluster)
    thread = threading.Thread(target=server.serve_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.server_port}/{server.secret}"
    finally:
        cluster.closed.set()
        server.socket.shutdown(socket.SHUT_RDWR)  # Wakes the loop, which would otherwise poll.
        server.shutdown()
        server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.secret = cluster, secrets.token_hex(16)
        super().__init__(("127.0.0.1", 0), _Handler)

    def server_bind(self) -> None:
        """Without the base class's lookup of its own name, which may wait on DNS."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request: object, client_address: object) -> None:
        """The scheduler is killed with its connections open."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        resource, key, _ = self._target()
        query, cluster = parse_qs(urlsplit(self.path).query), self.server.cluster
        if "sendInitialEvents" in query:  # A client that is refused a streamed list asks for a plain one.
            self._reply(400, _NOT_FOUND | {"reason": "BadRequest", "code": 400})
        elif "watch" in query:
            self._watch()
        elif resource and not key:
            if resource == "nodes":
                cluster.listed.set()
            listing = {"metadata": {"resourceVersion": "1"}, "items": cluster.objects.get(resource, [])}
            self._reply(200, listing | (_POD_LIST if resource == "pods" else {}))
        elif resource == "pods" and key in cluster.pods:
            self._reply(200, cluster.pods[key])
        else:
            self._reply(404, _NOT_FOUND)

    def do_POST(self) -> None:
        resource, key, part = self._target()
        body, cluster = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.cluster
        if resource == "pods" and key in cluster.pods and part in ("binding", "status"):
            (cluster.bind if part == "binding" else cluster.report)(key, json.loads(body))
            self._reply(200, {} if part == "binding" else cluster.pods[key])
        else:
            self._reply(*((201, {}) if resource == "events" else (404, _NOT_FOUND)))

    do_PUT = do_PATCH = do_DELETE = do_POST

    def _target(self) -> tuple[str, str, str]:
        """The resource, the object's key and the subresource, each empty if the path has none."""
        secret, *parts = urlsplit(self.path).path.strip("/").split("/")
        if not secrets.compare_digest(secret, self.server.secret):
            return "", "", ""
        parts, namespace = parts[2 if parts[:1] == ["api"] else 3 :], ""
        if parts[:1] == ["namespaces"] and len(parts) > 2:
            _, namespace, *parts = parts
        resource, name, part = (*parts, "", "", "")[:3]
        return resource, name and f"{namespace}/{name}", part

    def _watch(self) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Connection", "close")
        self.end_headers()
        self.server.cluster.closed.wait()

    def _reply(self, status: int, data: Object) -> None:
        body = msgspec.json.encode(data)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
