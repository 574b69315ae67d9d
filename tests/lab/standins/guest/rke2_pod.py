"""The scheduler pod as RKE2 generates it."""

import hashlib
import os
from pathlib import Path

import yaml
from rancher_options import Options
from rancher_server import log

Version = tuple[int, ...]


def scheduler_pod(options: Options, version: Version, image: str, flags: list[str], manifest: Path) -> dict:
    files = [options.data_dir / "server/db/etcd/name", *sorted(files_named_in(flags), key=str)]
    volumes = [(f"file{index}", str(file), "File", str(file), True) for index, file in enumerate(files)]
    volumes += extra_mounts(options.all("kube-scheduler-extra-mount"), version)
    file_hash = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    proxies = sorted((name, value) for name, value in os.environ.items() if "proxy" in name.lower())
    container = {
        "name": "kube-scheduler",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["kube-scheduler"],
        "args": ["--permit-port-sharing=true", *flags],
        "env": [{"name": name, "value": value} for name, value in [("FILE_HASH", file_hash), *proxies]],
        "ports": [{"containerPort": 10259, "name": "metrics", "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        "securityContext": {"privileged": False},
        "volumeMounts": [
            {"name": name, "mountPath": target} | ({"readOnly": True} if read_only else {})
            for name, _, _, target, read_only in volumes
        ],
        **probes(version),
    }
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "creationTimestamp": None,
            "labels": {"component": "kube-scheduler", "tier": "control-plane"},
            "name": "kube-scheduler",
            "namespace": "kube-system",
        },
        "spec": {
            "containers": [container],
            "hostNetwork": True,
            "priorityClassName": "system-cluster-critical",
            "volumes": [
                {"name": name, "hostPath": {"path": source, "type": kind}}
                for name, source, kind, _, _ in volumes
            ],
        },
        "status": {},
    }
    pod["metadata"]["uid"] = hashlib.sha256(f"{yaml.safe_dump(pod)}{manifest}".encode()).hexdigest()[:32]
    return pod


def files_named_in(flags: list[str]) -> set[Path]:
    """Files that exist right now. Paths inside the kubeconfig count; those inside `--config` do not."""
    files = set()
    for flag in flags:
        name, _, value = flag.partition("=")
        if value.startswith("/") and Path(value).is_file():
            files.add(Path(value))
            if name == "--kubeconfig":
                files |= certificates_named_in(Path(value))
    return files


def certificates_named_in(kubeconfig: Path) -> set[Path]:
    content = yaml.safe_load(kubeconfig.read_bytes())
    sections = [item["cluster"] for item in content["clusters"]] + [item["user"] for item in content["users"]]
    keys = ("certificate-authority", "client-certificate", "client-key")
    return {Path(section[key]) for section in sections for key in keys if key in section}


def extra_mounts(entries: list[str], version: Version) -> list[tuple[str, str, str, str, bool]]:
    volumes = []
    for index, entry in enumerate(entries):
        parts = entry.split(":")
        if len(parts) < 2 or parts[2:] not in ([], ["ro"], ["rw"]):
            log(f"Extra mount for pod kube-scheduler {entry} was not valid", "error")
            continue
        kind = "File" if version >= (1, 29, 4) and Path(parts[0]).is_file() else "DirectoryOrCreate"
        volumes.append((f"extra-mount-{index}", parts[0], kind, parts[1], parts[2:] == ["ro"]))
    return volumes


def probes(version: Version) -> dict:
    def probe(path: str, failures: int, **timing: int) -> dict:
        request = {"host": "localhost", "path": path, "port": 10259, "scheme": "HTTPS"}
        return {"httpGet": request, "failureThreshold": failures, "timeoutSeconds": 15, **timing}

    has_livez = version >= (1, 33, 4)
    path = "/livez" if has_livez else "/healthz"
    result = {
        "livenessProbe": probe(path, 8, initialDelaySeconds=10, periodSeconds=10),
        "startupProbe": probe(path, 24, initialDelaySeconds=10, periodSeconds=10),
    }
    if has_livez:
        result["readinessProbe"] = probe("/readyz", 3, periodSeconds=1)
    return result
