"""Restarting a static pod through the kubelet, with the shortest gap.

A pod that arrives while its namesake is still terminating is put off for 10 to 15 s. So an interim
twin of the new manifest is written first: it ends the old pod and is itself put off. The real manifest
follows once the old pod has ended, and starts at once. Either is complete, so a crash between is harmless.
"""

from __future__ import annotations

import posixpath
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from schedpatch.config import flags
from schedpatch.host import processes
from schedpatch.host.clock import Clock
from schedpatch.host.processes import Instance
from schedpatch.host.root import Host
from schedpatch.model import Edit, Finding, KubeVersion, digest
from schedpatch.wiring import images, kubelet, logs, pod_edit, yaml_edit
from schedpatch.wiring.pod import Pod
from schedpatch.wiring.pod_traces import PodEnd, PodTraces, modified
from schedpatch.wiring.protocol import Write

WAITS_FOR_NAMESAKE_SINCE = KubeVersion(22)


@dataclass
class PodSupervisor:
    host: Host
    kubelet: kubelet.Kubelet
    manifest: str
    pod: Pod
    version: KubeVersion | None
    tool_folders: tuple[str, ...] = ()

    restarts: str = "the scheduler pod"
    restarts_api_server: bool = False
    default_timeout: float = 60
    settle_seconds: float = 3

    @property
    def log_command(self) -> str:
        return f"tail {self.kubelet.pod_logs}/{'_'.join(self.pod.identity)}-*/*/*.log"

    def instance(self) -> Instance | None:
        candidates = self.candidates()
        port = self.pod.flags.get("secure-port", "10259")
        serving = (each for each in candidates if port.isdecimal() and each.listens_on(int(port)))
        return next(filter(self.runs_as_written, candidates), None) or next(serving, None)

    def runs_as_written(self, instance: Instance) -> bool:
        return _runs(instance, self.pod)

    def binary(self) -> str | None:
        instance = self.instance()
        is_plain_build = instance and "hyperkube" not in instance.argv[0]
        return f"/proc/{instance.pid}/exe" if instance and is_plain_build else None

    def log(self) -> list[str]:
        return _lines(_newest(self.log_files()))

    def absence(self) -> Finding | None:
        if kubelet.process():
            return None
        message = "the kubelet is not running, so nothing would restart the scheduler"
        return Finding(
            "error", "not-running", message, remedy="Start it, or add --offline to edit the files only."
        )

    def risks(self) -> list[Finding]:
        return []

    def fetch_image(self, ref: str, stop: threading.Event, *, pull: bool) -> list[Finding]:
        return images.fetch(self.host, ref, self.kubelet.runtime_endpoint, self.tool_folders, stop, pull=pull)

    def restart_command(self) -> None:
        return None

    def touched_by_restart(self) -> tuple[Edit, ...]:
        content = self.host.read(self.manifest)
        return (Edit(self.manifest, "manifest", content, content),)

    def interim_forms(self, edit: Edit) -> set[bytes]:
        ends = filter(None, (edit.before, edit.after)) if edit.kind == "manifest" else ()
        return {self._interim(edit.bridge or end, end) for end in ends}

    def restart(self, edits: Sequence[Edit], write: Write, clock: Clock) -> PodLaunch:
        edit = next(each for each in (*edits, *self.touched_by_restart()) if each.kind == "manifest")
        assert edit.after is not None
        self._traces.clear_dead_pods()
        running = self.instance()
        old = PodEnd(self._traces, running)
        settled = running is not None and self.runs_as_written(running)
        queues = self.version is None or self.version >= WAITS_FOR_NAMESAKE_SINCE
        hand_over = old.is_awaited and (queues or edit.before == edit.after)

        first = self._interim(edit.bridge or edit.after, edit.after) if hand_over else edit.bridge
        others = [(other, other.after) for other in edits if other is not edit]
        early = [(edit, first)] if first else []
        for other in edits:
            if other.bridge and other is not edit:
                write(other, other.bridge)
        for target, content in early + others if edit.bridge else others + early:
            write(target, content)
        if hand_over:
            old.wait(clock)
        launch = PodLaunch(
            self, Pod.parse(edit.after, edit.path), port_may_be_held=not queues, sole_newcomer=settled
        )
        write(edit, edit.after)
        return launch

    def candidates(self, pod: Pod | None = None) -> list[Instance]:
        pod = pod or self.pod
        named = posixpath.basename(pod.argv[max(pod.binary_index, 0)])
        return list(processes.running(named, "kube-scheduler", "hyperkube"))

    def log_files(self) -> set[Path]:
        return self._traces.log_files()

    @property
    def _traces(self) -> PodTraces:
        return PodTraces(self.host, self.kubelet, self.pod)

    def _interim(self, content: bytes, goal: bytes) -> bytes:
        twin = pod_edit.for_handover(Pod.parse(content, self.manifest), digest(goal)[:16])
        return yaml_edit.rewrite(content, self.manifest, twin.data)


class PodLaunch:
    def __init__(
        self, supervisor: PodSupervisor, pod: Pod, *, port_may_be_held: bool, sole_newcomer: bool
    ) -> None:
        """Unless `sole_newcomer`, a new log may be that of an earlier manifest's pod, still starting."""
        self._sole_newcomer = sole_newcomer
        self._runs: set[Path] = set()
        self._supervisor = supervisor
        self._pod = pod
        self._port_may_be_held = port_may_be_held
        self._old_instances = {each.identity for each in supervisor.candidates(pod)}
        self._old_logs = supervisor.log_files()
        self._last_seen: Instance | None = None

    def instance(self) -> Instance | None:
        if self._last_seen and self._last_seen.alive():
            return self._last_seen
        for each in self._supervisor.candidates(self._pod):
            if each.identity not in self._old_instances and _runs(each, self._pod):
                self._last_seen = each
                return each
        return None

    def crash(self) -> str | None:
        # Logs are read before processes: one that has written a line has started, so its absence is death.
        self._runs |= self._supervisor.log_files() - self._old_logs
        restarted = len({run.parent for run in self._runs}) < len(self._runs)
        runs = sorted((run for run in self._runs if run.exists()), key=modified)
        wrote = self._sole_newcomer and runs and _lines(runs[0])
        died = self._last_seen is not None and not self._last_seen.alive()
        if not (restarted or died or (wrote and not self.instance() and not self._wrapper_runs())):
            return None
        time.sleep(0.1)  # The runtime may still be copying its last words.
        error = logs.last_error(_lines(runs[0] if runs else _newest(self._supervisor.log_files())))
        if error and self._port_may_be_held and "address already in use" in error:
            self._port_may_be_held, self._last_seen = False, None
            self._old_logs.update(runs[:1])
            self._runs -= self._old_logs
            return None
        return error or "it left no log; the kubelet's own log says why"

    def _wrapper_runs(self) -> bool:
        wrappers = (
            processes.running(posixpath.basename(self._pod.argv[0])) if self._pod.binary_index > 0 else ()
        )
        return any(each.argv[1:] == tuple(self._pod.argv[1:]) for each in wrappers)


def _runs(instance: Instance, pod: Pod) -> bool:
    actual, wanted = flags.effective(instance.argv[1:]), pod.flags
    # The kubelet fills in `$(NAME)` from the container's environment.
    return actual.keys() == wanted.keys() and all(
        actual[name] == value or "$(" in value for name, value in wanted.items()
    )


def _newest(files: set[Path]) -> Path | None:
    return max(files, key=modified, default=None)


def _lines(file: Path | None) -> list[str]:
    return logs.container_lines(logs.tail(file)) if file else []
