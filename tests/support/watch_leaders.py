"""Runs on a lab node: follows the schedulers' lease, and which process binds each pod.

At `--v=2` a scheduler logs every binding, so the order of those lines across all logs shows who was at work.
When standard input closes, it prints both sequences.
"""

import glob
import json
import subprocess
import sys
import threading
from pathlib import Path

KUBECTL = ["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", "--namespace=kube-system"]
HOLDER = ["get", "lease", "kube-scheduler", "--watch", r'--output=jsonpath={.spec.holderIdentity}{"\n"}']


def follow_logs(files, done):
    """The kubelet deletes a pod's log as soon as it ends, so each is held open."""
    while not done.wait(0.1):
        # Unlike Path.glob, this one does not raise when a folder vanishes under it.
        for path in map(Path, glob.glob("/var/log/pods/kube-system_*sched*/*/*.log")):  # noqa: PTH207
            try:
                files.setdefault((str(path), path.stat().st_ino), path.open())
            except FileNotFoundError:
                continue


files, done = {}, threading.Event()
lease = subprocess.Popen([*KUBECTL, *HOLDER], stdout=subprocess.PIPE, text=True)
holders = []
threads = [
    threading.Thread(target=follow_logs, args=(files, done)),
    threading.Thread(target=lambda: holders.extend(filter(None, map(str.strip, lease.stdout)))),
]
for thread in threads:
    thread.start()
sys.stdin.read()
done.set()
lease.terminate()
for thread in threads:
    thread.join()
# The scheduler's own stamp, such as `I0102 03:04:05.678901`, follows the runtime's three fields.
bindings = sorted(
    (line.split()[3:5], str(who))
    for who, file in files.items()
    for line in file
    if "Successfully bound" in line
)
print(json.dumps({"holders": holders, "binders": [who for _, who in bindings]}))
