"""/opt/kops/bin/nodeup: put the scheduler's manifest, config and credentials back as kOps wants them."""

from pathlib import Path

import node_files
import yaml

STATE = "/var/lib/kube-scheduler"
SERVING = "/srv/kubernetes/kube-scheduler"
LOG = "/var/log/kube-scheduler.log"
MANIFEST = Path("/etc/kubernetes/manifests/kube-scheduler.manifest")
CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "clientConnection": {"kubeconfig": f"{STATE}/kubeconfig", "qps": 75, "burst": 150},
}


def scheduler_pod(version: str) -> dict:
    volumes = {"varlibkubescheduler": STATE, "srvscheduler": SERVING, "logfile": LOG}
    container = {
        "name": "kube-scheduler",
        "image": f"registry.k8s.io/kube-scheduler:{version}",
        "command": ["/go-runner"],
        "args": [
            f"--log-file={LOG}",
            "--also-stdout",
            "/usr/local/bin/kube-scheduler",
            f"--authentication-kubeconfig={STATE}/kubeconfig",
            f"--authorization-kubeconfig={STATE}/kubeconfig",
            f"--config={STATE}/config.yaml",
            "--leader-elect=true",
            "--profiling=false",
            f"--tls-cert-file={SERVING}/server.crt",
            f"--tls-private-key-file={SERVING}/server.key",
            "--v=2",
        ],
        "livenessProbe": {
            "httpGet": {"host": "127.0.0.1", "path": "/healthz", "port": 10259, "scheme": "HTTPS"},
            "initialDelaySeconds": 15,
            "timeoutSeconds": 15,
        },
        "resources": {"requests": {"cpu": "100m"}},
        "volumeMounts": [
            {"name": name, "mountPath": path} | ({} if path == LOG else {"readOnly": True})
            for name, path in volumes.items()
        ],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "labels": {"k8s-app": "kube-scheduler"},
            "name": "kube-scheduler",
            "namespace": "kube-system",
        },
        "spec": {
            "containers": [container],
            "hostNetwork": True,
            "priorityClassName": "system-cluster-critical",
            "tolerations": [{"key": "CriticalAddonsOnly", "operator": "Exists"}],
            "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in volumes.items()],
        },
        "status": {},
    }


def write_kubeconfig(path: Path, subject: str) -> None:
    client = Path("/opt/lab/kops-clients", path.parent.name)
    node_files.issue_certificate(client, subject)
    text = node_files.kubeconfig("https://127.0.0.1", node_files.CA.with_suffix(".crt"), client, embed=True)
    node_files.replace_if_changed(path, text, 0o400)


def main(version: str) -> None:
    write_kubeconfig(Path(STATE, "kubeconfig"), node_files.SCHEDULER_SUBJECT)
    write_kubeconfig(Path("/var/lib/kubectl/kubeconfig"), node_files.ADMIN_SUBJECT)
    node_files.issue_serving_certificate(Path(SERVING, "server"))
    Path(LOG).touch()
    node_files.replace_if_changed(Path(STATE, "config.yaml"), yaml.safe_dump(CONFIG), 0o440)
    node_files.replace_if_changed(MANIFEST, yaml.safe_dump(scheduler_pod(version)), 0o644)
