"""The installed command line, run on a lab node, and what the node's scheduler then does."""

import contextlib
import json
import threading
from itertools import islice, takewhile
from pathlib import Path

from tests.lab import wait_until
from tests.support.samples import Run


def schedpatch(node, *args, status=0, timeout=300):
    """Fails the test unless it exits with `status`; None accepts any but a bug."""
    result = node.run(["schedpatch", *map(str, args)], check=False, timeout=timeout)
    run = Run(result.returncode, result.stdout, result.stderr)
    assert run.status == status or (status is None and run.status != 5), f"exit {run.status}\n{run.output}"
    return run


def uninstall_quickly(node):
    """For cleaning up, where nobody cares how long pods wait."""
    schedpatch(node, "uninstall", "--no-standby", "--no-canary")


def await_repair(node):
    """Until systemd's repair has put the patches back. There must have been none before."""
    log = "journalctl --output=cat --unit=schedpatch-repair"
    try:
        wait_until(lambda: "put the patches back" in node.run(log).stdout, "the repair", 240, interval=1)
    finally:
        print(node.run(log).stdout)


def extender_is_called(node, port=8889):
    """For a new pod, which must also get bound."""
    return node.bind_pod() in node.extender_calls(port)


def configz(node):
    """For about 0.1 s after it is healthy, a scheduler has no client CA and takes everyone for anonymous."""

    def answer():
        result = node.run(
            'for part in certificate key; do sed -n "s/.*client-$part-data: //p" /etc/kubernetes/admin.conf'
            " | base64 -d; done >/root/admin.pem; curl -sSk --cert /root/admin.pem "
            "https://127.0.0.1:10259/configz"
        )
        return "system:anonymous" not in result.stdout and result.stdout

    shown = wait_until(answer, "the scheduler to know the admin's certificate", timeout=10)
    assert "componentconfig" in json.loads(shown), shown
    return shown


@contextlib.contextmanager
def outages(cluster):
    """Yields a set that gathers every combination of nodes seen without a listening scheduler at once."""
    tables = {node.name: Path(f"/proc/{node.sandbox.init_pid()}/net/tcp") for node in cluster.nodes}
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(0.1):
            seen.add(frozenset(name for name, table in tables.items() if not _listens(table, 10259)))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen
    finally:
        done.set()
        watcher.join()
        seen.discard(frozenset())


def _listens(table, port):
    """Listeners come first, and listing the other sockets would cost the kernel milliseconds."""
    with table.open() as rows:
        listeners = takewhile(lambda row: " 00000000:0000 0A " in row, islice(rows, 1, None))
        return any(row.split()[1].endswith(f":{port:04X}") for row in listeners)


def each_alone(cluster):
    """What `outages` gathers when every node restarts its scheduler, and no two at once."""
    return {frozenset([node.name]) for node in cluster.nodes}
