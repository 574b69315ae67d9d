"""Patch the sample nodes with a release, and keep what it wrote: record_nodes.py SCHEDPATCH FOLDER"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

NODES = Path(__file__).parents[2] / "fixtures" / "nodes"
STATE = "var/lib/schedpatch"
POLICY = '{"kind": "Policy", "apiVersion": "v1", "extenders": [{"urlPrefix": "http://127.0.0.1:7000", "filterVerb": "filter"}]}\n'  # noqa: E501
TUNING = "# Sample a third of the nodes.\npercentageOfNodesToScore: 33\n"
TLS = "extenders:\n- urlPrefix: https://10.96.0.50:8443\n  filterVerb: filter\n  enableHTTPS: true\n  tlsConfig: {caFile: /etc/extender/ca.crt}\n"  # noqa: E501
CA = {"etc/extender/ca.crt": "not a real certificate\n"}
HOOKED = {"usr/bin/schedpatch": ""}
# By sample: the files that are added to it first, and each command with its standard input.
SCRIPTS = {
    "kubeadm-1.17": (
        {},
        [("apply -f legacy=-", POLICY), ("apply --extender csi --scheduler-arg v=3", None)],
    ),
    "kubeadm-1.34": (
        CA,
        [
            ("apply --extender csi --scheduler-arg bind-address=0.0.0.0", None),
            ("apply -f tls=- --image registry.k8s.io/scheduler-plugins/kube-scheduler:v0.34.7", TLS),
            ("uninstall csi", None),
        ],
    ),
    "kubespray": (
        {},
        [("apply --scoring most-allocated", None), ("apply --extender topolvm -f tuning=-", TUNING)],
    ),
    "kops": (
        {},
        [
            ("apply --extender mine=http://mine.storage.svc.cluster.local:9000", None),
            ("apply --spread topology.kubernetes.io/zone:2", None),
            ("rollback", None),
            ("apply -f tuning=-", TUNING),
        ],
    ),
    "rke2": (
        HOOKED | CA,
        [("apply --extender gpushare", None), ("apply -f tls=- --scheduler-arg v=3", TLS)],
    ),
    "k3s": (
        HOOKED,
        [("apply --extender csi", None), ("apply -f tuning=- --scheduler-arg v=3", TUNING)],
    ),
    "k3s-no-args": (
        HOOKED,
        [("apply --method drop-in -f legacy=-", POLICY), ("apply --scoring most-allocated", None)],
    ),
}


def files_in(root):
    files = (path for path in sorted(root.rglob("*")) if path.is_file())
    return {str(path.relative_to(root)): (path.read_bytes(), path.stat().st_mode & 0o777) for path in files}


def record(program, name, root, folder):
    modes = {}

    def run(command, stdin=None):
        version = ["--kube-version", "1.33.5"] if name.startswith("k3s") else []
        arguments = [program, *command.split(), "--root", root, "--offline", *version]
        return subprocess.run(arguments, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout

    def keep(layer, beneath, *, state=True):
        for path, (content, mode) in files_in(root).items():
            if beneath.get(path) != (content, mode) and (state or not path.startswith(STATE)):
                (folder / layer / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / layer / path).write_bytes(content)
                modes[f"{layer}/{path}"] = f"{mode:o}"

    added, commands = SCRIPTS[name]
    shutil.copytree(NODES / name, root)
    for path, text in added.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    keep("added", files_in(NODES / name))
    unpatched = files_in(root)
    for command in commands:
        run(*command)
    keep("patched", unpatched)
    for command in ("history", "status"):
        (folder / f"{command}.json").write_text(run(f"{command} --json"))
    (folder / "rollback.json").write_text(run("rollback --json"))
    keep("rolled-back", unpatched, state=False)
    (folder / "modes.json").write_text(json.dumps(modes, indent=2) + "\n")


if __name__ == "__main__":
    for sample in SCRIPTS:
        with tempfile.TemporaryDirectory() as scratch:
            record(sys.argv[1], sample, Path(scratch, "node"), Path(sys.argv[2], sample))
