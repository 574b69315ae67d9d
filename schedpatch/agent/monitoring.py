"""The agent's metrics, and the server for them and its health."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterable, Mapping
from functools import partial
from http.server import BaseHTTPRequestHandler

import prometheus_client as prometheus

from schedpatch.agent.scheduling import Scheduling
from schedpatch.host import secrets
from schedpatch.model import Revision, refusal

UNANSWERED = ("extender-down", "extender-blocks")
STUCK_SECONDS = 1800
"""When a silent loop fails /healthz: later than an image pull, a change and its rollback take."""


class Monitor:
    def __init__(self) -> None:
        self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self.registry)
        self.problem: str | None = "starting"
        self.heartbeat = time.monotonic()
        gauge = partial(prometheus.Gauge, namespace="schedpatch", registry=self.registry)
        counter = partial(prometheus.Counter, namespace="schedpatch", registry=self.registry)
        gauge("in_sync", "1 if the node is as it was asked to be.").set_function(lambda: self.problem is None)
        self._last_change = gauge("last_change_timestamp_seconds", "When a change was last kept.")
        self._reachable = gauge("extender_reachable", "1 if the extender answered its last probe.", ["url"])
        self._working = gauge("extender_working", "1 if the scheduler is getting its answers too.", ["url"])
        self._blocked = gauge("scheduling_blocked", "1 if ordinary pods cannot be placed.")
        self._failing = gauge("pods_failing", "Pods that wait on account of the scheduler's config.")
        self._state = gauge(
            "resource_state", "1 for a SchedulerPatch's state on this node.", ["name", "state"]
        )
        self._ready = gauge("resource_ready", "1 if a SchedulerPatch is Ready.", ["name"])
        self._patches = gauge("patches_info", "1 for the digest of the node's patches.", ["digest"])
        self._agents = gauge("agent_running", "1 if a control-plane node's agent is running.", ["agent"])
        self._server: socketserver.TCPServer | None = None
        self.rollbacks = counter("rollbacks", "Changes that failed.")
        self.repairs = counter("repairs", "Times that drift was repaired.")

    def set_last_change_metric(self, kept: Iterable[Revision]) -> None:
        if change := next((revision for revision in kept if revision.edits or revision.restart), None):
            self._last_change.set(change.created_at.timestamp())

    def set_patches_metric(self, digest: str) -> None:
        self._patches.clear()
        self._patches.labels(digest).set(1)

    def set_agent_metrics(self, running: Mapping[str, bool]) -> None:
        self._agents.clear()
        for node, is_running in running.items():
            self._agents.labels(node).set(is_running)

    def set_resource_metrics(self, resources: Mapping[str, tuple[str, bool | None]]) -> None:
        """Take each resource's state on this node and, unless it is a preview, whether it is Ready."""
        self._state.clear()
        self._ready.clear()
        for name, (state, is_ready) in resources.items():
            self._state.labels(name, state).set(1)
            if is_ready is not None:
                self._ready.labels(name).set(is_ready)

    def set_scheduling_metrics(self, scheduling: Scheduling) -> None:
        self._blocked.set(scheduling.outage is not None)
        self._failing.set(scheduling.failing_pods)
        self._reachable.clear()
        self._working.clear()
        for url, fault in scheduling.faults.items():
            self._reachable.labels(secrets.mask(url)).set(not (fault and fault.code in UNANSWERED))
            self._working.labels(secrets.mask(url)).set(fault is None)

    def answer(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            return 200, prometheus.generate_latest(self.registry)
        stuck = "the watch loop is stuck" if time.monotonic() - self.heartbeat > STUCK_SECONDS else None
        problems = {"/healthz": stuck, "/readyz": self.problem}
        if path not in problems:
            return 404, b"not found\n"
        problem = problems[path]
        return (503, f"{secrets.mask(problem)}\n".encode(errors="replace")) if problem else (200, b"ok\n")

    def close(self) -> None:
        if self._server:
            self._server.socket.shutdown(socket.SHUT_RDWR)
            self._server.shutdown()
            self._server.server_close()

    def serve(self, address: str) -> None:
        monitor = self
        host, _, port = address.rpartition(":")

        class Handler(BaseHTTPRequestHandler):
            timeout = 5

            def do_GET(self) -> None:
                path = self.path.partition("?")[0]
                status, body = monitor.answer(path)
                self.send_response(status)
                kind = prometheus.CONTENT_TYPE_LATEST if path == "/metrics" else "text/plain"
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                pass

        class Server(socketserver.ThreadingTCPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
            allow_reuse_address = daemon_threads = True

            def handle_error(self, request: object, client_address: object) -> None:
                pass  # A client that hangs up is harmless, and a traceback would break the JSON log.

        try:
            server = self._server = Server((host.strip("[]"), int(port)), Handler)
        except (OSError, ValueError, OverflowError) as error:
            message = f"cannot listen on {address}: {error}"
            raise refusal("bad-listen", message, remedy="Give --listen a free HOST:PORT.") from error
        # `close` wakes the server, so it hardly needs to poll.
        threading.Thread(target=server.serve_forever, args=(3600,), daemon=True).start()
