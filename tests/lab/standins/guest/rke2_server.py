"""/usr/local/bin/rke2: read the settings, wait, regenerate the scheduler's manifest, report ready, idle."""

import signal
import time
from pathlib import Path

import node_files
import rancher_server
import yaml
from rancher_options import Options
from rancher_server import log
from rke2_pod import scheduler_pod

# The real server waits for etcd and the API server, for tens of seconds. A test may ask for longer here.
DELAY = Path("/opt/lab/rke2-delay")


def in_full(image: str) -> str:
    """An override is parsed and written back, with Docker Hub's defaults."""
    first, slash, rest = image.partition("/")
    if not slash or not set(first) & set(".:") or first == "docker.io":
        path = rest if first == "docker.io" else image
        image = f"index.docker.io/{path if '/' in path else f'library/{path}'}"
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def main(version: str, default_image: str) -> None:
    options = Options("rke2", rancher_server.server_arguments("rke2", version))
    log(f"Starting rke2 {version} (0123abcd)")
    rancher_server.populate_data_dir(options, api_port=6443)
    time.sleep(float(DELAY.read_text()) if DELAY.exists() else 1)
    manifest = options.data_dir / "agent/pod-manifests/kube-scheduler.yaml"
    if options.enabled("disable-scheduler"):
        manifest.unlink(missing_ok=True)
    else:
        flags = rancher_server.scheduler_flags(options, version)
        log(f"Running kube-scheduler {' '.join(flags)}")
        image = in_full(options.last("kube-scheduler-image", default_image))
        pod = scheduler_pod(options, rancher_server.version_numbers(version), image, flags, manifest)
        mode = 0o600 if options.last("profile") else 0o644
        node_files.replace_if_changed(manifest, yaml.safe_dump(pod), mode, staging=manifest.parent.parent)
    rancher_server.notify_ready()
    signal.pause()
