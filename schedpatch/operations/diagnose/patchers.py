"""Finding other programs that edit the scheduler's wiring, as some vendors' installers keep doing."""

import contextlib
import posixpath
import shlex
from collections.abc import Iterator
from typing import Any

from schedpatch.cluster.errors import ApiError
from schedpatch.config.documents import dig
from schedpatch.model import Finding, Refused, advise
from schedpatch.model.remedies import APPLY
from schedpatch.operations.change import base
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

THEN_APPLY = advise("It may put an old manifest back as it stops, so then run `{}`.", APPLY)
_HARMLESS_PROGRAMS = (
    "kubelet",
    "kube-scheduler",
    "go-runner",
    "k3s",
    "rke2",
    "less",
    "more",
    "tail",
    "watch",
)


def find(session: Session, wiring: Wiring) -> Iterator[Finding]:
    if session.has_live_scheduler:
        yield from _pods(session, wiring) or _processes(wiring)


def _pods(session: Session, wiring: Wiring) -> list[Finding]:
    """Warn of pods that can write the wiring, through any mount other than all of `/` or `/etc`."""
    file = wiring.node.wiring_files[0]
    folder = posixpath.dirname(file)
    paths = {file, folder, posixpath.dirname(folder)} - {"/", "/etc"}
    try:
        with session.api(wiring.node) as api:
            pods = api.pods_on(session.name_of(wiring.node))
    except ApiError:
        return []
    found = []
    for pod in (each for each in pods if _can_write(each["spec"], paths)):
        namespace, name = pod["metadata"]["namespace"], pod["metadata"]["name"]
        owner = next(iter(pod["metadata"].get("ownerReferences", ())), {"kind": "Pod", "name": name})
        if owner["kind"] != "Node":
            message = f"the pod {namespace}/{name} can write to {folder}, and may undo schedpatch's wiring"
            stop = f"kubectl --namespace {namespace} delete {owner['kind'].lower()} {owner['name']}"
            advice = f"If it patches the scheduler, turn that off in its installer, or run `{stop}`."
            remedy = advise("{} {}", advice, THEN_APPLY)
            found.append(Finding("warning", "other-patcher", message, remedy=remedy))
    return found


def _can_write(spec: dict[str, Any], paths: set[str]) -> bool:
    host_paths = {each["name"]: str(dig(each, "hostPath", "path")) for each in spec.get("volumes", ())}
    volumes = {name for name, path in host_paths.items() if path.rstrip("/") in paths}
    mounts = (mount for each in spec["containers"] for mount in each.get("volumeMounts", ()))
    return any(each["name"] in volumes and not each.get("readOnly") for each in mounts)


def _processes(wiring: Wiring) -> Iterator[Finding]:
    files = [wiring.node.wiring_files[0]]
    with contextlib.suppress(Refused):
        files += base.paths(wiring)
    scheduler = running.identity if (running := wiring.supervisor.instance()) else None
    for each in wiring.host.system.processes_mentioning(files):
        program = posixpath.basename(each.argv[0])
        if not (program.startswith(_HARMLESS_PROGRAMS) or each.identity == scheduler):
            message = f"process {each.pid} ({shlex.join(each.argv)[:200]}) names the scheduler's files"
            remedy = advise("If it patches the scheduler, stop it. {}", THEN_APPLY)
            yield Finding("warning", "other-patcher", message, remedy=remedy)
