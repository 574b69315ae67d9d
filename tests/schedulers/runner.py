"""Start schedulers against a stub API server and say how far they got.

Runs inside a network namespace of its own. Reads one JSON request a line and answers likewise.
"""

import contextlib
import fcntl
import json
import socket
import ssl
import struct
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

API_PORT = 16443
SECURE_PORT = 10259
PATIENCE_SECONDS = 60
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


class StubApi(BaseHTTPRequestHandler):
    """A scheduler asks for nodes only once its config is accepted and its plugins are built."""

    asked_for_nodes = threading.Event()

    def do_GET(self):
        if self.path.startswith("/api/v1/nodes"):
            self.asked_for_nodes.set()
        self.send_error(404)

    def log_message(self, *args):
        """Stay quiet."""


def start_stub_api():
    server = ThreadingHTTPServer(("127.0.0.1", API_PORT), StubApi)
    server.handle_error = lambda *args: None
    threading.Thread(target=server.serve_forever, daemon=True).start()


def fetch_configz():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context)
    )
    with opener.open(f"https://127.0.0.1:{SECURE_PORT}/configz", timeout=PATIENCE_SECONDS) as reply:
        return json.load(reply)["componentconfig"]


def watch(process, wants_configz):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while process.poll() is None:
        if time.monotonic() > deadline:
            raise TimeoutError("the scheduler neither started nor exited")
        if StubApi.asked_for_nodes.wait(0.005):
            return {"started": True, "configz": fetch_configz() if wants_configz else None}
    return {"started": False, "configz": None}


def run(command, directory, wants_configz):
    serving = ["--secure-port=0"]
    if wants_configz:
        serving = [f"--secure-port={SECURE_PORT}", "--authorization-always-allow-paths=/configz"]
        # Making a key is slow, so keep the first one.
        serving.append(f"--cert-dir={directory}")
    StubApi.asked_for_nodes = threading.Event()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            [*command, *serving], cwd=directory, env={}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        try:
            result = watch(process, wants_configz)
        finally:
            process.kill()
            process.wait()
        log.seek(0)
        return {**result, "log": log.read()}


def main():
    with contextlib.closing(socket.socket()) as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    start_stub_api()
    for line in sys.stdin:
        request = json.loads(line)
        print(json.dumps(run(request["command"], Path(request["directory"]), request["configz"])), flush=True)


if __name__ == "__main__":
    main()
