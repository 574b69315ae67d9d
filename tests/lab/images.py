"""Container images made from files on a node, since no registry is in reach."""

import json
from collections.abc import Iterable, Mapping, Sequence

from tests.lab.shell import Shell

PAUSE_IMAGE = "registry.k8s.io/pause:lab"
_GO_RUNNER = {"/go-runner": "/opt/lab/bin/kube-log-runner"}
Files = Iterable[str] | Mapping[str, str]


def load_image(
    node: Shell,
    tag: str,
    files: Files,
    entrypoint: Sequence[str] | None = None,
    env: Mapping[str, str] | None = None,
    user: str = "",
) -> None:
    variables = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", **(env or {})}
    request = {
        "tag": tag,
        "files": dict(files) if isinstance(files, Mapping) else {path: path for path in files},
        "config": {"Entrypoint": entrypoint, "Env": [f"{k}={v}" for k, v in variables.items()], "User": user},
    }
    pipeline = "python3 /opt/lab/build_image.py | ctr --namespace k8s.io images import -"
    node.run(["bash", "-o", "pipefail", "-c", pipeline], input=json.dumps(request))


def load_pause_image(node: Shell) -> None:
    load_image(node, PAUSE_IMAGE, ["/usr/bin/catatonit"], ["/usr/bin/catatonit", "-P"])


def load_scheduler_image(node: Shell, version: str) -> None:
    """Laid out like the upstream image: the scheduler, and kube-log-runner as /go-runner."""
    files = {"/usr/local/bin/kube-scheduler": "/opt/lab/bin/kube-scheduler", **_GO_RUNNER}
    load_image(node, f"registry.k8s.io/kube-scheduler:v{version}", files, ["/go-runner"])


def load_backing_images(node: Shell, version: str) -> None:
    """These lack their programs, which guest/prepare.sh has the pods mount from the node."""
    for component in ("kube-apiserver", "kube-controller-manager"):
        load_image(node, f"registry.k8s.io/{component}:v{version}", _GO_RUNNER, ["/go-runner"])
