"""The k3s server: offer the API on loopback, run the scheduler, and die when it does."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import rancher_server
from rancher_options import Options
from rancher_server import log

BACKING_API_SERVER = ("10.77.0.1", 6443)
# A real API server takes longer to come up. This is enough for a test to meet it down.
STARTUP_SECONDS = 1
# Every component writes to the one log, and those that start early are often refused for a while.
ANOTHER_COMPONENTS_LINE = (
    'E0102 03:04:05.678901       1 reflector.go:205] "Failed to watch" err="failed to list *v1.Secret: '
    r"secrets is forbidden: User \"system:kube-controller-manager\" cannot list resource \"secrets\" "
    r'in API group \"\" at the cluster scope"'
)
SHUTS_DOWN_IN_ORDER_SINCE = (1, 34)


def in_background(function, *arguments) -> None:
    threading.Thread(target=function, args=arguments, daemon=True).start()


def offer_api(listener: socket.socket) -> None:
    """The forwarding lives in this process, so that the API goes away with it."""
    while True:
        in_background(relay, listener.accept()[0])


def relay(client: socket.socket) -> None:
    with client, suppress(OSError), socket.create_connection(BACKING_API_SERVER) as server:
        in_background(copy, client, server)
        copy(server, client)


def copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


def run_scheduler(binary: str, flags: list[str], version: tuple[int, ...]) -> None:
    log(f"Running kube-scheduler {' '.join(flags)}")
    # KillMode=process would leave a child running; the real scheduler is part of the server's process.
    scheduler = subprocess.Popen(
        ["setpriv", "--pdeathsig=KILL", binary, *flags], stderr=subprocess.PIPE, text=True, errors="replace"
    )

    def shut_down(*_: object) -> None:
        scheduler.terminate()  # lets it give up its lease
        with suppress(subprocess.TimeoutExpired):
            scheduler.wait(5)
        os._exit(0)

    signal.signal(signal.SIGTERM, shut_down)
    line = ""
    for line in scheduler.stderr:
        print(line, end="", file=sys.stderr, flush=True)
    failure = re.search(r'"command failed" err="(.*)"', line)
    reason = failure[1].replace('\\"', '"') if failure else f"exit status {scheduler.wait()}"
    print("Error:", reason, file=sys.stderr)
    if version >= SHUTS_DOWN_IN_ORDER_SINCE:
        log(f"Shutdown request received: {json.dumps(f'scheduler exited: {reason}')}", "error")
        print("Error: context canceled", file=sys.stderr)
    else:
        log(f"scheduler exited: {reason}", "fatal")
    sys.exit(1)


def main(version: str, scheduler: str, arguments: list[str]) -> None:
    log(f"Starting k3s {version} (0123abcd)")
    options = Options("k3s", arguments)
    rancher_server.populate_data_dir(options, api_port=6444)
    time.sleep(STARTUP_SECONDS)
    for port in (6443, 6444):
        in_background(offer_api, socket.create_server(("127.0.0.1", port)))
    print(ANOTHER_COMPONENTS_LINE, file=sys.stderr)
    log("k3s is up and running")
    rancher_server.notify_ready()
    if options.enabled("disable-scheduler"):
        signal.pause()
    run_scheduler(
        scheduler, rancher_server.scheduler_flags(options, version), rancher_server.version_numbers(version)
    )
