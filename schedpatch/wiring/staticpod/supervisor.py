"""Restarting a static pod through the kubelet, with the shortest outage.

The kubelet delays a pod by 10 to 15 s if another of the same name is still terminating. So an interim copy
of the new manifest is written first: it stops the old pod and absorbs that delay. The real manifest follows
once the old pod has ended, and starts at once. Both are complete, so a crash in between is harmless.
"""

import contextlib
import posixpath
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from schedpatch.config import documents
from schedpatch.config.documents import references
from schedpatch.config.tables import flags
from schedpatch.host import Deadline, Host, Instance
from schedpatch.model import Edit, Finding, KubeVersion, Refused, Source, Supervision, digest
from schedpatch.wiring import logs, steps, yaml_edit
from schedpatch.wiring.protocol import Launch, NoStandby, RestartTraits
from schedpatch.wiring.staticpod import kubelet, pod_edit, probes, standby
from schedpatch.wiring.staticpod.pod import Pod
from schedpatch.wiring.staticpod.pod_files import PodFiles, PodTermination, modified_time
from schedpatch.wiring.steps import Action, Step, Write

DELAYS_SAME_NAME_SINCE = KubeVersion(22)


class PodSupervisor:
    restart_subject = "the scheduler pod"

    def __init__(self, host: Host, supervision: Supervision, pod: Pod) -> None:
        self.host, self.supervision, self.pod = host, supervision, pod
        log_command = f"tail {supervision.logs}/{'_'.join(pod.identity)}-*/*/*.log"
        self.traits = RestartTraits(60, 3, log_command, process_names=_process_names(pod))
        self.pod_files = PodFiles(host, supervision, pod)

    def instance(self) -> Instance | None:
        candidates = self.candidates(self.pod)
        serving = (each for each in candidates if each.listens_on(probes.secure_port(self.pod.flags)))
        return next(filter(self.runs_as_written, candidates), None) or next(serving, None)

    def runs_as_written(self, instance: Instance) -> bool:
        return _has_flags_of(instance, self.pod)

    def log(self, seconds: float | None = None) -> list[str]:
        return _log_lines(_newest(self.pod_files.log_files()), time.time() - seconds if seconds else 0)

    def why_cannot_restart(self) -> Finding | None:
        if kubelet.process(self.host.system):
            return None
        message = "the kubelet is not running, so nothing would restart the scheduler"
        remedy = "Start it with `systemctl start kubelet`, or add --offline to edit the files only."
        return Finding("error", "not-running", message, remedy=remedy, retry="--offline")

    def with_restart_edits(self, edits: Sequence[Edit]) -> Sequence[Edit]:
        manifest, others = self._split_manifest(edits)
        contents = (interim_form(each) for each in (manifest, *steps.reverse([manifest])))
        return *others, replace(manifest, interim=tuple(map(digest, contents)))

    def restart(self, edits: Sequence[Edit], on_exit: Callable[[], None] = lambda: None) -> "PodRestart":
        return PodRestart(self, *self._split_manifest(edits), on_exit)

    def launch(self, config: Source | None = None) -> Launch:
        pod = self.pod
        if not config and (path := pod.flags.get("config")) and (path := pod.host_path(path)):
            with contextlib.suppress(Refused):
                config = self.host.source(path)
        named = (config and references.kubeconfig_in(config)) or pod.flags.get("kubeconfig")
        return Launch(pod.flags, self.supervision.version, config, pod.host_path(named) if named else None)

    def standby(self, edits: Sequence[Edit]) -> "PodStandby":
        if not self.supervision.standby:
            raise NoStandby("the kubelet is given one manifest, not a folder")
        if (self.supervision.version or standby.MIN_VERSION) < standby.MIN_VERSION:
            raise NoStandby(f"that needs Kubernetes 1.{standby.MIN_VERSION.minor}")
        limit, pod_dirs = self.supervision.max_pods, self.supervision.pod_dirs
        if limit is not None and len(self.host.entries(pod_dirs)) + standby.POD_SLOTS > limit:
            raise NoStandby(f"the kubelet is near its limit of {limit} pods, so it would evict one")
        if self.host.exists(own := self.supervision.standby[0]) and not standby.leftover_files(
            self.host, [own]
        ):
            raise NoStandby(f"{own} is not schedpatch's file")
        manifest, others = self._split_manifest(edits)
        real = Pod.parse(manifest.after, manifest.path)
        if not (port := standby.free_port(real.flags.get("secure-port"))):
            raise NoStandby(f"no port from {standby.PORTS[0]} to {standby.PORTS[-1]} is free")
        *copies, written = standby.edits(self.host, self.supervision.standby, real, others, port)
        return PodStandby(self, written, copies)

    def leftover_standby(self) -> "PodStandby | None":
        for path, content in standby.leftover_files(self.host, self.supervision.standby[:1]).items():
            with contextlib.suppress(Refused):  # An invalid manifest has no running pod.
                return PodStandby(self, Edit(path, "manifest", None, content), ())
        return None

    def candidates(self, pod: Pod) -> list[Instance]:
        found = list(self.host.system.processes(*_process_names(pod)))
        # Any process can imitate the name and flags, so one in the pod's container comes first.
        return found if len(found) < 2 else sorted(found, key=self.pod_files.is_its_container, reverse=True)

    def _split_manifest(self, edits: Sequence[Edit]) -> tuple[Edit, list[Edit]]:
        """Split the manifest's edit from the others. A restart rewrites even an unchanged manifest."""
        path = self.supervision.target
        content = self.host.read(path)
        unchanged = Edit(path, "manifest", content, content)
        manifest = next((each for each in edits if each.path == path), unchanged)
        return manifest, [each for each in edits if each is not manifest]


def interim_form(manifest: Edit) -> bytes:
    final = manifest.after or b""
    content = manifest.bridge or final
    interim = pod_edit.for_handover(Pod.parse(content, manifest.path), digest(final)[:16])
    try:
        return yaml_edit.rewrite(content, manifest.path, interim.data)
    except Refused:  # Its formatting does not matter: it lasts only a second.
        return documents.dump(interim.data).encode()


class PodRestart:
    def __init__(
        self, supervisor: PodSupervisor, manifest: Edit, others: Sequence[Edit], on_exit: Callable[[], None]
    ) -> None:
        running, version = supervisor.instance(), supervisor.supervision.version
        delays_same_name = version is None or version >= DELAYS_SAME_NAME_SINCE
        self._supervisor = supervisor
        self._pod = Pod.parse(manifest.after, manifest.path)
        self._port_may_be_held = not delays_same_name
        # Otherwise a new log or process may be that of an earlier manifest's pod, still starting.
        self._is_only_new_pod = running is not None and supervisor.runs_as_written(running)
        self._old_instances: set[str] = set()
        self._old_logs: set[Path] = set()
        self._new_logs: set[Path] = set()
        self._last_seen: Instance | None = None

        pod_files = supervisor.pod_files
        old = PodTermination(pod_files, running)
        hand_over = old.has_pod and (delays_same_name or manifest.before == manifest.after)
        # After a kill the interim form may be in place already. Writing it again would end no pod.
        hand_over = hand_over and manifest.before != interim_form(manifest)
        first = interim_form(manifest) if hand_over else manifest.bridge
        early = [Write(manifest, first)] if first else []
        rest = steps.without_restart(supervisor.host.system, others)
        ending = [
            Action("wait for the old scheduler to exit", old.wait_for_exit),
            Action("free its lease", lambda _: on_exit()),
            Action("wait for the old pod to end", old.wait),
        ]
        if manifest.before == manifest.after:  # The new pod will have the old one's uid.
            ending.append(Action("remove its containers", lambda _: pod_files.clear_dead_pods(old.uids)))
        self.steps: list[Step] = [
            Action("remove the containers of dead pods", lambda _: pod_files.clear_dead_pods()),
            *([*early, *rest] if manifest.bridge else [*rest, *early]),
            *(ending if hand_over else []),
            Action("note the old processes and logs", self._record_old_pod),
            Write(manifest, manifest.after),
        ]

    def _record_old_pod(self, deadline: Deadline) -> None:
        self._old_instances = {each.identity for each in self._supervisor.candidates(self._pod)}
        self._old_logs = self._supervisor.pod_files.log_files()

    def instance(self) -> Instance | None:
        if self._last_seen and self._last_seen.alive():
            return self._last_seen
        for each in self._supervisor.candidates(self._pod):
            if each.identity not in self._old_instances and _has_flags_of(each, self._pod):
                self._last_seen = each
                return each
        return None

    def crash(self) -> str | None:
        # Logs are read before processes, so a scheduler that has logged and is not found has died.
        self._new_logs |= self._supervisor.pod_files.log_files() - self._old_logs
        restarted = len({run.parent for run in self._new_logs}) < len(self._new_logs)
        runs = sorted((run for run in self._new_logs if run.exists()), key=modified_time)
        wrote = self._is_only_new_pod and runs and _log_lines(runs[0])
        died = self._is_only_new_pod and self._last_seen is not None and not self._last_seen.alive()
        if not (restarted or died or (wrote and not self.instance() and not self._wrapper_runs())):
            return None
        time.sleep(0.1)  # The runtime may still be copying its last log lines.
        log = runs[0] if runs else _newest(self._supervisor.pod_files.log_files())
        error = logs.last_error(_log_lines(log))
        if error and self._port_may_be_held and "address already in use" in error:
            self._port_may_be_held, self._last_seen = False, None
            self._old_logs.update(runs[:1])
            self._new_logs -= self._old_logs
            return None
        return error or "it left no log; the kubelet's own log says why"

    def _wrapper_runs(self) -> bool:
        if self._pod.binary_index <= 0:
            return False
        wrappers = self._supervisor.host.system.processes(posixpath.basename(self._pod.argv[0]))
        return any(each.argv[1:] == tuple(self._pod.argv[1:]) for each in wrappers)


class PodStandby(PodRestart):
    def __init__(self, real: PodSupervisor, manifest: Edit, copies: Sequence[Edit]) -> None:
        pod, host = Pod.parse(manifest.after, manifest.path), real.host
        supervisor = PodSupervisor(host, replace(real.supervision, target=manifest.path), pod)
        super().__init__(supervisor, manifest, copies, lambda: None)
        self._is_only_new_pod = True  # No earlier pod has had its name.
        self.steps = steps.writes([*copies, manifest])
        written = (documents.decode(each.after, each.path) for each in copies if each.after)
        self.launch = self._supervisor.launch(next(written, None))

    def log(self) -> list[str]:
        return self._supervisor.log()

    def end(self) -> Callable[[Deadline], None]:
        return PodTermination(self._supervisor.pod_files, self.instance()).wait_until_gone


def _process_names(pod: Pod) -> tuple[str, ...]:
    return posixpath.basename(pod.argv[max(pod.binary_index, 0)]), "kube-scheduler", "hyperkube"


def _has_flags_of(instance: Instance, pod: Pod) -> bool:
    actual, wanted = flags.effective(instance.argv[1:]), pod.flags
    # The kubelet fills in `$(NAME)` from the container's environment.
    matches = (actual.get(name) == value or "$(" in value for name, value in wanted.items())
    return actual.keys() == wanted.keys() and all(matches)


def _newest(files: set[Path]) -> Path | None:
    return max(files, key=modified_time, default=None)


def _log_lines(file: Path | None, since: float = 0) -> list[str]:
    return logs.container_lines(logs.tail(file), since) if file else []
