"""The agent's metrics, and the server for them and its health."""

import socket
import socketserver
import threading
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from http.server import BaseHTTPRequestHandler

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    ProcessCollector,
    generate_latest,
)

from schedpatch.host import secrets
from schedpatch.model import Revision, refusal

STUCK_SECONDS = 1800
"""Longer than an image pull, a change and its rollback together."""


class Monitor:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.problem: str | None = "starting"
        self.beat = time.monotonic()

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"schedpatch_{name}", text, labels, registry=self.registry)

        gauge("in_sync", "1 if the node is as it was asked to be.").set_function(lambda: self.problem is None)
        self._last_change = gauge("last_change_timestamp_seconds", "When a change was last kept.")
        self._extender_reachable = gauge(
            "extender_reachable", "1 if the extender answered its last probe.", "url"
        )
        self.rollbacks = Counter("schedpatch_rollbacks", "Changes that failed.", registry=self.registry)
        self.repairs = Counter("schedpatch_repairs", "Times that drift was repaired.", registry=self.registry)

    def show_last_change(self, kept: Iterable[Revision]) -> None:
        if change := next((revision for revision in kept if revision.edits or revision.restart), None):
            self._last_change.set(datetime.fromisoformat(change.time.replace("Z", "+00:00")).timestamp())

    def show_extenders(self, answering: Mapping[str, bool]) -> None:
        self._extender_reachable.clear()
        for url, answers in answering.items():
            self._extender_reachable.labels(secrets.mask(url)).set(answers)

    def answer(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            return 200, generate_latest(self.registry)
        stuck = "the watch loop is stuck" if time.monotonic() - self.beat > STUCK_SECONDS else None
        problems = {"/healthz": stuck, "/readyz": self.problem}
        if path not in problems:
            return 404, b"not found\n"
        problem = problems[path]
        return (503, f"{secrets.mask(problem)}\n".encode(errors="replace")) if problem else (200, b"ok\n")

    def serve(self, address: str) -> None:
        monitor = self
        host, _, port = address.rpartition(":")

        class Handler(BaseHTTPRequestHandler):
            timeout = 5

            def do_GET(self) -> None:
                path = self.path.partition("?")[0]
                status, body = monitor.answer(path)
                self.send_response(status)
                self.send_header("Content-Type", CONTENT_TYPE_LATEST if path == "/metrics" else "text/plain")
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: object) -> None:
                pass

        class Server(socketserver.ThreadingTCPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
            allow_reuse_address = daemon_threads = True

            def handle_error(self, request: object, client_address: object) -> None:
                pass  # A client that hangs up is no news, and a traceback is not JSON.

        try:
            server = Server((host.strip("[]"), int(port)), Handler)
        except (OSError, ValueError, OverflowError) as error:
            raise refusal(
                "bad-listen", f"cannot listen on {address}: {error}", remedy="Give --listen a free HOST:PORT."
            ) from error
        # It is never shut down, so it need not wake up to ask whether to.
        threading.Thread(target=server.serve_forever, args=(3600,), daemon=True).start()
