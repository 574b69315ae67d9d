"""Runs on a lab node: create pods in a steady stream, and time how long each waits to be bound.

Prints `ready` once the first is bound. When standard input closes, it waits for those still pending and
prints the longest wait in seconds.
"""

import http.client
import json
import re
import select
import ssl
import sys
import tempfile
import threading
import time
import uuid
from base64 import b64decode
from pathlib import Path

INTERVAL_SECONDS = 0.2
DRAIN_SECONDS = 120
PODS = "/api/v1/namespaces/default/pods"


def connect():
    kubeconfig = Path("/etc/kubernetes/admin.conf").read_text()
    context = ssl.create_default_context(cafile="/etc/kubernetes/pki/ca.crt")
    with tempfile.NamedTemporaryFile() as pem:
        pem.write(b"".join(map(b64decode, re.findall(r"client-\w+-data: (\S+)", kubeconfig))))
        pem.flush()
        context.load_cert_chain(pem.name)
    return http.client.HTTPSConnection(re.search(r"server: https://(\S+)", kubeconfig)[1], context=context)


def call(connection, method, path, body=None):
    connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
    response = connection.getresponse()
    text = response.read()
    if response.status >= 300 and (method, response.status) != ("DELETE", 404):
        sys.exit(f"{method} {path}: {text}")


def watch(run, created, waits):
    watcher, deleter = connect(), connect()
    watcher.request("GET", f"{PODS}?watch=1&resourceVersion=0&labelSelector=run={run}")
    for line in watcher.getresponse():
        pod = json.loads(line)["object"]
        name = pod["metadata"]["name"]
        if pod["spec"].get("nodeName") and name not in waits:
            waits[name] = time.monotonic() - created[name]
            call(deleter, "DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")


def pod(name, run):
    # Bound to a Node object that has no kubelet, so that running it costs the measured kubelet nothing.
    spec = {
        "containers": [{"name": "none", "image": "none"}],
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {"run": run},
        "automountServiceAccountToken": False,
    }
    return {"metadata": {"name": name, "labels": {"run": run}}, "spec": spec}


def main():
    run, created, waits, api = f"wait-{uuid.uuid4().hex[:8]}", {}, {}, connect()
    room = {"pods": "1000", "cpu": "1", "memory": "1Gi"}
    node = {
        "metadata": {"name": run, "labels": {"run": run}},
        "status": {"capacity": room, "allocatable": room},
    }
    call(api, "POST", "/api/v1/nodes", node)
    threading.Thread(target=watch, args=(run, created, waits), daemon=True).start()

    def create():
        name = f"{run}-{len(created)}"
        created[name] = time.monotonic()
        call(api, "POST", PODS, pod(name, run))

    def drain():
        deadline = time.monotonic() + DRAIN_SECONDS
        while len(waits) < len(created):
            if time.monotonic() > deadline:
                sys.exit("pods were never bound")
            time.sleep(0.02)

    create()
    drain()
    waits.update(dict.fromkeys(waits, 0.0))  # The first only warms up.
    print("ready", flush=True)
    while not select.select([sys.stdin], [], [], INTERVAL_SECONDS)[0]:
        # A backlog would add its own time to the wait, and the oldest pod already shows the outage.
        if len(created) - len(waits) < 3:
            create()
    drain()
    call(api, "DELETE", f"/api/v1/nodes/{run}")
    print(max(waits.values()))


if __name__ == "__main__":
    main()
