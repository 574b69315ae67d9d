"""A cluster in memory, and the loopback API server through which a scheduler sees it."""

import contextlib
import json
import secrets
import socket
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

import msgspec

from schedpatch.config.documents import dig
from schedpatch.simulator import discovery

Object = dict[str, Any]
_MUTABLE_KINDS = {
    "pods": "Pod",
    "persistentvolumes": "PersistentVolume",
    "persistentvolumeclaims": "PersistentVolumeClaim",
}
OWN_EXTENDER = "/apis/schedpatch.io/v1/extender"
"""The path at which the server is an extender too."""
_LIST_VERSION = 1
"""The resourceVersion of every list. A resource's changes are numbered from it."""
_NOT_FOUND = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404}


def key_of(item: Object) -> str:
    return f"{item['metadata'].get('namespace', '')}/{item['metadata']['name']}"


def owner_reference(api_version: str, kind: str, metadata: Object) -> Object:
    name, uid = metadata["name"], metadata["uid"]
    return {"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": True}


def unschedulable_reason(update: Object) -> str:
    """Return why a pod is unschedulable, if this status update says so."""
    conditions = dig(update, "status", "conditions") or ()
    return next((each.get("message", "") for each in conditions if each.get("type") == "PodScheduled"), "")


class Cluster:
    def __init__(self, objects: Mapping[str, Sequence[Object]]) -> None:
        """Hold `objects`, keyed by resource such as `nodes`. Every other resource is empty."""
        self.objects = objects
        self.pods = {key_of(pod): pod for pod in objects.get("pods", ())}
        self.bound: dict[str, str] = {}
        """The node of each pod that the scheduler has bound."""
        self.reasons: dict[str, str] = {}
        """The scheduler's message for each pod that it could not place."""
        self.nodes_listed = threading.Event()
        """Set once the scheduler has got as far as asking for the nodes."""
        self.decided = threading.Event()
        self.decisions = 0
        self.watching: dict[str, bool] = {}
        """For each resource that the scheduler has listed, whether it has gone on to watch it."""
        self._changes: dict[str, list[tuple[str, Object]]] = defaultdict(list)
        self._sent: dict[str, int] = defaultdict(int)
        self._changed = threading.Condition()
        self._closed = threading.Event()

    def bind(self, pod: str, binding: Object) -> bool:
        """Record a binding, and return whether it was accepted."""
        self.bound[pod] = binding["target"]["name"]
        self.decided.set()
        return True

    def update(self, resource: str, item: Object) -> Object | None:
        """Return the object as stored, or None if it may not be changed."""
        return None

    def extend(self, verb: str, call: Object) -> object:
        """Answer the scheduler as the extender at `OWN_EXTENDER`."""
        raise NotImplementedError

    def report(self, pod: str, update: Object) -> None:
        if reason := unschedulable_reason(update):
            self.reasons[pod] = reason
            self.decided.set()

    def publish(self, resource: str, event: str, item: Object) -> Object:
        """Send a watch event, and return the object as the watchers see it."""
        with self._changed:
            changes = self._changes[resource]
            metadata = item["metadata"] | {"resourceVersion": str(_LIST_VERSION + len(changes) + 1)}
            item = item | {"apiVersion": "v1", "kind": _MUTABLE_KINDS[resource], "metadata": metadata}
            changes.append((event, item))
            self._changed.notify_all()
        return item

    def changes(self, resource: str, since: int) -> Iterator[bytes]:
        """Yield the body of a watch response in batches, until the cluster is closed."""
        self.watching[resource] = True
        seen = max(0, since - _LIST_VERSION)
        if resource not in _MUTABLE_KINDS:
            self._closed.wait()
        while not self._closed.is_set():
            with self._changed:
                batch = self._changes[resource][seen:]
                if not (batch or self._closed.is_set()):
                    self._changed.wait()
            seen += len(batch)
            events = ({"type": event, "object": item} for event, item in batch)
            yield msgspec.json.Encoder().encode_lines(events)
            self._sent[resource] = seen

    def has_sent(self, resource: str) -> bool:
        """Return whether a watch has been given every change so far."""
        return self._sent[resource] == len(self._changes[resource])

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()


@contextlib.contextmanager
def serving(cluster: Cluster) -> Iterator[str]:
    """Serve the cluster and yield its URL. The path is secret, since any local process can connect."""
    server = _Server(cluster)
    thread = threading.Thread(target=server.serve_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.server_port}/{server.secret}"
    finally:
        cluster.close()
        server.socket.shutdown(socket.SHUT_RDWR)  # Wakes the loop, which would otherwise poll.
        server.shutdown()
        server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.secret = cluster, secrets.token_hex(16)
        super().__init__(("127.0.0.1", 0), _Handler)

    def server_bind(self) -> None:
        """Bind without the base class's host name lookup, which may wait on DNS."""
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request: object, client_address: object) -> None:
        """Ignore errors: the scheduler is killed with its connections open."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        resource, key, _ = self._parse_path()
        query, cluster = parse_qs(urlsplit(self.path).query), self.server.cluster
        if found := discovery.document(self._path()):
            self._reply(200, found)
        elif "sendInitialEvents" in query:  # A client that is refused a streamed list asks for a plain one.
            self._reply(400, _NOT_FOUND | {"reason": "BadRequest", "code": 400})
        elif "watch" in query:
            self._watch(resource, int(query.get("resourceVersion", ["0"])[0]))
        elif resource and not key:
            if resource == "nodes":
                cluster.nodes_listed.set()
            cluster.watching[resource] = False
            items = cluster.objects.get(resource, [])
            listing = {"metadata": {"resourceVersion": str(_LIST_VERSION)}, "items": items}
            self._reply(200, listing | discovery.list_header(self._path()))
        elif resource == "pods" and key in cluster.pods:
            self._reply(200, cluster.pods[key])
        else:
            self._reply(404, _NOT_FOUND)

    def do_POST(self) -> None:
        resource, key, subresource = self._parse_path()
        body, cluster = self.rfile.read(int(self.headers.get("Content-Length", 0))), self.server.cluster
        is_pod = resource == "pods" and key in cluster.pods
        if resource == "extender":
            self._reply(200, cluster.extend(key.lstrip("/"), msgspec.json.decode(body)))
        elif is_pod and self.command == "DELETE":  # A preemption's victim. It stays, so others may try too.
            self._reply(200, cluster.pods[key])
        elif is_pod and subresource == "binding" and cluster.bind(key, json.loads(body)):
            self._reply(200, {})
        elif is_pod and subresource == "status":
            cluster.report(key, json.loads(body))
            self._reply(200, cluster.pods[key])
        elif self.command == "PUT" and (stored := cluster.update(resource, json.loads(body))):
            self._reply(200, stored)
        else:
            self._reply(*((201, {}) if resource == "events" else (404, _NOT_FOUND)))

    do_PUT = do_PATCH = do_DELETE = do_POST

    def _path(self) -> list[str]:
        """Return the parts of the path after the secret, or none without it."""
        secret, *parts = urlsplit(self.path).path.strip("/").split("/")
        return parts if secrets.compare_digest(secret, self.server.secret) else []

    def _parse_path(self) -> tuple[str, str, str]:
        """Return the path's resource, object key and subresource. Each is empty if the path has none."""
        parts = self._path()
        parts, namespace = parts[2 if parts[:1] == ["api"] else 3 :], ""
        if parts[:1] == ["namespaces"] and len(parts) > 2:
            _, namespace, *parts = parts
        resource, name, subresource = (*parts, "", "", "")[:3]
        return resource, name and f"{namespace}/{name}", subresource

    def _watch(self, resource: str, since: int) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Connection", "close")
        self.end_headers()
        for batch in self.server.cluster.changes(resource, since):
            self.wfile.write(batch)

    def _reply(self, status: int, data: object) -> None:
        body = msgspec.json.encode(data)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
