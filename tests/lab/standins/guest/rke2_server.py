"""/usr/local/bin/rke2: regenerate the scheduler's manifest once at every start, then idle."""

import signal
import time

import node_files
import rancher_server
import yaml
from rancher_options import Options
from rancher_server import log
from rke2_pod import scheduler_pod

# The real write is asynchronous: the old manifest is still there when `systemctl restart` returns.
WRITE_DELAY_SECONDS = 1


def main(version: str, default_image: str) -> None:
    options = Options("rke2", rancher_server.server_arguments("rke2", version))
    log(f"Starting rke2 {version} (0123abcd)")
    rancher_server.populate_data_dir(options, api_port=6443)
    rancher_server.notify_ready()
    time.sleep(WRITE_DELAY_SECONDS)
    manifest = options.data_dir / "agent/pod-manifests/kube-scheduler.yaml"
    if options.enabled("disable-scheduler"):
        manifest.unlink(missing_ok=True)
    else:
        flags = rancher_server.scheduler_flags(options, version)
        log(f"Running kube-scheduler {' '.join(flags)}")
        image = options.last("kube-scheduler-image", default_image)
        pod = scheduler_pod(options, rancher_server.version_numbers(version), image, flags, manifest)
        mode = 0o600 if options.last("profile") else 0o644
        node_files.replace_if_changed(manifest, yaml.safe_dump(pod), mode, staging=manifest.parent.parent)
    signal.pause()
