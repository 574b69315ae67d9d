"""Replaying a journal: backwards to undo a change, or forwards to finish an uninstall."""

import contextlib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from schedpatch.host import Deadline
from schedpatch.model import Edit, Refused, Result, Revision, digest
from schedpatch.operations.change import cleanup, undo_timer
from schedpatch.operations.change.handover import Handover, standby_removal
from schedpatch.operations.change.journal import Journal, checkpoint_of
from schedpatch.operations.change.restart import restart
from schedpatch.operations.session import Session
from schedpatch.store.revisions import Store
from schedpatch.verify import after, health
from schedpatch.verify.after.context import RestartMonitor
from schedpatch.wiring import steps
from schedpatch.wiring.protocol import Restart, Supervisor, Wiring
from schedpatch.wiring.service.supervisor import supervisor_of
from schedpatch.wiring.staticpod.pod import Pod
from schedpatch.wiring.staticpod.supervisor import PodSupervisor


class Replay:
    def __init__(self, session: Session, store: Store, revision: Revision, *, forwards: bool) -> None:
        self._session = replace(session, method=None)  # The journal has its own.
        self._host, self._forwards, self.restarted = session.host, forwards, False
        self._goal = revision.state if forwards else store.state()
        self._detection_state = replace(revision.state, method=self._goal.method or revision.state.method)
        self._checkpoint = revision.checkpoint or checkpoint_of(wiring := self._detect())
        if revision.checkpoint is None:  # An earlier release wrote it.
            edits: Sequence[Edit] = revision.edits
            if revision.restart:
                edits = wiring.supervisor.with_restart_edits(edits)
            revision = replace(revision, edits=tuple(edits), checkpoint=self._checkpoint)
        self._revision = revision
        self.journal = Journal(self._host, Deadline(0), self._checkpoint.user, store, revision)

    def run(self) -> str | None:
        """Write the files, restart if needed, and return the scheduler's problem afterwards, if any."""
        wanted = self._revision.edits if self._forwards else steps.reverse(self._revision.edits)
        edits: list[Edit] = []
        for edit in wanted:
            try:
                edits += self._remaining_edits(edit)
            except Refused:  # The scheduler is best left with the config that it is known to start with.
                configs = [each for one in wanted if one.is_config for each in self._remaining_edits(one)]
                self.journal.run(steps.writes(configs))
                raise
        if self._session.has_live_scheduler:
            problem = self._write_and_restart(edits)
        else:
            self.journal.run(steps.without_restart(self._host.system, edits))
            self.journal.run(standby_removal(self._host, self._checkpoint.supervision))
            problem = None
        self._clean_up(wanted)
        return problem

    def supervisor(self) -> Supervisor:
        host, supervision = self._host, self._checkpoint.supervision
        if supervision.by != "kubelet":
            return supervisor_of(host, supervision)
        manifest = supervision.target
        return PodSupervisor(host, supervision, Pod.parse(host.read(manifest), manifest))

    def _remaining_edits(self, edit: Edit) -> Iterator[Edit]:
        now = self._host.read(edit.path)
        if edit.is_config or (None if now is None else digest(now)) in edit.possible_digests:
            yield replace(edit, before=now, bridge=None if now == edit.after else edit.bridge)
            return
        # Somebody has edited it since: only our part changes. If they took our wiring out, as an
        # upgrade does, the previous config may not suit what they wrote, so it stays out.
        wiring = self._detect()
        wired = cleanup.mentions(edit.after, wiring.node.config_dir)
        if wiring.node.wired or not wired:
            rewiring = wiring.rewire(self._goal.needs if wired else None, config_changed=True)
            yield from (each for each in rewiring.edits if each.path == edit.path)

    def _write_and_restart(self, edits: Sequence[Edit]) -> str | None:
        with Handover(self._session, self.journal, self.supervisor(), self._admin_kubeconfigs()) as handover:
            handover.free_leftover_lease()
            if self._needs_restart(edits):
                problem = self._restart(edits, handover)
            else:
                self.journal.run(steps.without_restart(self._host.system, edits))
                problem = health.check(self.supervisor(), self._endpoint()).problem
            if not (problem and handover.find_leftover()):  # Keep a standby that is the only scheduler.
                handover.discard()
        return problem

    def _needs_restart(self, edits: Sequence[Edit]) -> bool:
        supervisor, revision = self.supervisor(), self._revision
        changed = {edit.path for edit in steps.in_write_order(edits) if edit.before != edit.after}
        if not revision.restart or supervisor.why_cannot_restart():
            return False
        running, target = supervisor.instance(), supervisor.supervision.target
        if not changed and undo_timer.has_fired(self._host, revision.number):
            # The script restarts a service itself, but the kubelet may not have followed it yet.
            is_pod = supervisor.supervision.by == "kubelet"
            return is_pod and (running is None or health.changed_since_start(self._host, target, running))
        if running is None or target in changed:
            return True
        if (running.identity == revision.instance) != self._forwards:
            return False
        # An undo that was killed may have started this scheduler. Another restart would only delay pods.
        is_pod = supervisor.supervision.by == "kubelet"
        configs = (self._host.stat(each.path) for each in edits if each.is_config and each.after is not None)
        has_configs = all(each and each.st_mtime < running.started - 1 for each in configs)
        writes = any(each.before != each.after and each.after is not None for each in edits)
        is_result = not self._forwards and is_pod and supervisor.runs_as_written(running) and has_configs
        return writes or not is_result

    def _restart(self, edits: Sequence[Edit], handover: Handover) -> str | None:
        supervisor, self.restarted = handover.supervisor, True
        # Signals are ignored, so that an undo always finishes.
        deadline = self.journal.deadline = Deadline(self._session.timeout or supervisor.traits.timeout)

        def prove(started: Restart, settle_seconds: float) -> Sequence[Result]:
            monitor = RestartMonitor(
                restart=started,
                endpoint=self._endpoint(),
                settle_seconds=settle_seconds,
                deadline=deadline,
                progress=self._session.progress,
            )
            return after.prove(after.RECOVERY, monitor)

        needs_standby = not handover.find_leftover() and supervisor.instance()
        if not (error := restart(handover, edits, prove, "optional" if needs_standby else "none")):
            return None
        # The old process may never have been stopped, if the kubelet is not doing its work.
        now = health.check(self.supervisor(), self._endpoint())
        untouched = now.instance and now.instance.identity == self._revision.instance
        return None if untouched and not (now.problem or self._forwards) else str(error)

    def _detect(self) -> Wiring:
        return self._session.detect(self._detection_state)

    def _admin_kubeconfigs(self) -> Sequence[str]:
        with contextlib.suppress(Refused):
            return self._detect().node.admin_kubeconfigs
        return ()

    def _endpoint(self) -> str:
        """Return the health endpoint, which an uninstall or an edit may have moved."""
        with contextlib.suppress(Refused):
            return health.endpoint(self._detect().node)[0]
        return self._checkpoint.endpoint

    def _clean_up(self, edits: Sequence[Edit]) -> None:
        configs = [edit.path for edit in edits if edit.is_config]
        referrer = partial(cleanup.find_referring_file, self._host, self._checkpoint.referrers, configs)
        if self._forwards:  # The distro's own settings may have come to name a config that has been in use.
            with contextlib.suppress(Refused):
                referrer = partial(cleanup.find_referrer, self._session, self._detect().node)
        created = (*self._revision.state.created_dirs, *self.journal.store.state().created_dirs)
        cleanup.discard_half_written(self._host, self._checkpoint.supervision.standby)
        cleanup.remove_unused(self._host, edits, (*created, *map(posixpath.dirname, configs)), referrer)
