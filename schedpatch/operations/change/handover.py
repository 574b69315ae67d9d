"""Keeping pods scheduled through a restart: the lease goes from the old scheduler to a standby to the new.

Only the lease decides which of them acts, so two never do.
"""

import contextlib
import math
import time
from collections.abc import Callable, Sequence

from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiError
from schedpatch.host import ChangeFailed, Deadline, Host
from schedpatch.model import Edit, Finding, Rule, Supervision, advise
from schedpatch.model.remedies import APPLY
from schedpatch.operations.change.journal import Writer
from schedpatch.operations.change.lease_release import LeaseReleaser
from schedpatch.operations.session import Session
from schedpatch.verify import access, after, health
from schedpatch.verify.after.context import RestartMonitor
from schedpatch.verify.lease import SchedulerLease, election_of
from schedpatch.wiring.protocol import Launch, NoStandby, Restart, Standby, Supervisor
from schedpatch.wiring.staticpod.standby import leftover_files
from schedpatch.wiring.steps import Action, Step, Write

WAITING_FOR_LEASE = "attempting to acquire leader lease"
"""What a scheduler logs once its caches are full."""
EXIT_SECONDS = 5
POD_END_SECONDS = 20
"""A kubelet clears a pod away within seconds, unless the node is very busy."""
SECOND_TRY_SECONDS = 5
"""How long a scheduler that has just started may leave the lease free."""
SLOW_FILL_SECONDS = 1
"""Caches that fill faster than this are as good as full when the port opens."""
NEARLY_FULL = 0.9
SHORT_SETTLE_SECONDS = 1


class Handover(contextlib.ExitStack):
    def __init__(
        self, session: Session, writer: Writer, supervisor: Supervisor, admin: Sequence[str]
    ) -> None:
        """`admin` is the node's admin kubeconfigs, with which a scheduler's metrics are read."""
        super().__init__()
        self._session, self.writer, self.supervisor, self._admin = session, writer, supervisor, admin
        self._cache_bytes, self._started_at = 0, math.inf
        self._releaser = LeaseReleaser(writer.host, self._lease)
        self.standby: Standby | None = None
        self.gives_way = False
        self.settle_seconds = supervisor.traits.settle_seconds
        """For how long to watch the new scheduler: less if the standby has lasted that long on its config."""

    def start(self, edits: Sequence[Edit]) -> None:
        """Start a standby and wait until it can lead. Raises `NoStandby` if none is possible."""
        self.standby, deadline = None, self.writer.deadline
        if not self._session.standby:
            raise NoStandby("--no-standby was given")
        standby = self.supervisor.standby(edits)
        lease = self._shared_lease(standby.launch, deadline)
        self._session.progress("Starting a standby scheduler")
        self.standby = standby
        self.writer.run(standby.steps)
        monitor = self._monitor(standby, deadline, health.endpoint(standby.launch)[0])
        monitor.wait_for_instance()
        self._started_at = time.monotonic()
        after.prove(after.STANDBY, monitor)
        self._wait_for_caches(standby, lease, monitor)

    def free_leftover_lease(self) -> None:
        """Free the lease of a leader that was stopped by the change that is being undone."""
        self._releaser.resume(self.supervisor.launch())
        self._releaser.release()

    def find_leftover(self) -> bool:
        """Use the standby of the change that is being undone, and return whether it is running."""
        self.standby = self.supervisor.leftover_standby()
        return bool(self.standby and self.standby.instance())

    def reuse_leftover(self, edits: Sequence[Edit]) -> bool:
        """Use a standby that was left running, if it can share a lease with the scheduler after `edits`."""
        with contextlib.suppress(NoStandby):
            if (leftover := self.supervisor.leftover_standby()) and leftover.instance():
                new = self.supervisor.standby(edits).launch
                if not election_of(leftover.launch).conflict_with(election_of(new)):
                    self.standby = leftover
        return self.standby is not None

    def before_restart(self) -> Callable[[], None]:
        """Prepare for the restart, and return the function to call once the old scheduler has exited."""
        if not self.standby:
            self.discard()  # One that was left earlier may not share the new scheduler's lease.
        launch = self.supervisor.launch()
        self._releaser.watch(self.supervisor.instance(), launch)

        def give_way() -> None:
            self._releaser.release()
            with contextlib.suppress(ApiError):
                if launch and (lease := self._lease(launch)):
                    Deadline(SECOND_TRY_SECONDS).until(lease.is_held_elsewhere)

        return give_way if self.gives_way else self._releaser.release

    def release(self, restart: Restart) -> None:
        """Stop the standby just before the new scheduler tries for the lease. A retry costs 2 to 4 s."""
        if not self.standby:
            return
        if not (standby := self.standby.instance()):
            self.discard()
            return
        self._releaser.watch(standby, self.standby.launch)  # Now if possible, while there is time.
        deadline = self.writer.deadline
        is_healthy = not health.problem_with(health.endpoint(self.standby.launch)[0], standby)
        self._session.progress("Waiting for the new scheduler to take over from the standby")
        monitor = self._monitor(restart, deadline)
        new = monitor.wait_for_instance()

        def is_about_to_try() -> bool:
            has_full_caches = new.is_listening() and new.bytes_read() >= NEARLY_FULL * self._cache_bytes
            return has_full_caches or (self._cache_bytes > 0 and _waits_for_lease(self.supervisor.log()))

        # Checking for a crash is slow, so that is done only once the process has gone.
        deadline.until(lambda: not new.alive() or is_about_to_try(), eager=True)
        if not (new.is_listening() or monitor.until(new.is_listening)):
            raise ChangeFailed(f"the new scheduler did not open its port within {deadline.timeout:g} s")
        if is_healthy and standby.alive() and time.monotonic() - self._started_at >= self.settle_seconds:
            self.settle_seconds = SHORT_SETTLE_SECONDS
        self.writer.run(self._removal_steps(self.standby))

    def discard(self) -> None:
        """Remove any standby now, whatever it is doing."""
        leftover, self.standby = self.supervisor.leftover_standby(), None
        wait_for_end = leftover.end() if leftover else None
        self.writer.run(self._removal_steps(leftover))
        # The kubelet may start it once more, and the runtime then makes its config's folder.
        if wait_for_end:
            wait_for_end(Deadline(POD_END_SECONDS))

    def _monitor(self, restart: Restart, deadline: Deadline, endpoint: str = "") -> RestartMonitor:
        return RestartMonitor(
            restart=restart, endpoint=endpoint, deadline=deadline, guard=self.writer.check_untouched
        )

    def _shared_lease(self, new: Launch, deadline: Deadline) -> SchedulerLease:
        old = self.supervisor.launch() or new
        if conflict := election_of(new).conflict_with(election_of(old)):
            raise NoStandby(f"{conflict}, so two schedulers could both place pods")
        try:
            lease = self._lease(new)
            # The process may be older than its files, and not wait for the lease at all.
            is_in_doubt = not lease.holder() and self.supervisor.instance()
            if is_in_doubt and not deadline.until(lease.holder, SECOND_TRY_SECONDS):
                raise NoStandby("the running scheduler holds no lease")
        except ApiError as error:
            raise NoStandby(f"the scheduler's lease cannot be read ({error})") from error
        return lease

    def _lease(self, launch: Launch) -> SchedulerLease:
        if not self._session.has_cluster:
            raise ApiError("--no-cluster was given")
        return self.enter_context(SchedulerLease(self.writer.host, launch, self._admin))

    def _wait_for_caches(self, standby: Standby, lease: SchedulerLease, monitor: RestartMonitor) -> None:
        process = monitor.wait_for_instance()

        def is_waiting_for_lease() -> bool:
            # It may log to a file instead, and its metrics may be closed to us. Either is enough.
            if _waits_for_lease(log := standby.log()) or lease.is_held_by(process) is not None:
                return True
            _require_access(lease.api, access.forbidden_in(log))
            return False

        if not monitor.until(is_waiting_for_lease):
            raise ChangeFailed(f"its caches were not full within {monitor.deadline.timeout:g} s")
        if time.monotonic() - monitor.healthy_at > SLOW_FILL_SECONDS:
            # The new scheduler will read as much, which shows how far along it is at any speed.
            self._cache_bytes = process.bytes_read()

    def _removal_steps(self, standby: Standby | None) -> Sequence[Step]:
        """Return the steps that remove a standby: its manifest first, or the kubelet would restart it."""
        files = standby_removal(self.writer.host, self.supervisor.supervision)
        if standby is None:
            return files
        process = standby.instance()
        self._releaser.watch(process, standby.launch)

        def end(_: Deadline) -> None:
            if process:
                process.terminate()  # The kubelet would too, but too late.
                Deadline(EXIT_SECONDS).until(lambda: not process.alive(), eager=True)
                self._releaser.release()

        return [*files[:1], Action("end the standby", end), *files[1:]]


def standby_removal(host: Host, supervision: Supervision) -> list[Write]:
    leftover = leftover_files(host, supervision.standby).items()
    return [Write(Edit(path, "manifest", content, None), None) for path, content in leftover]


def left_behind(host: Host, supervision: Supervision) -> list[Finding]:
    message = "is a standby scheduler, left by a change that did not finish. It may be the one placing pods"
    remedy = advise("Run `{}`, which removes it once the real scheduler is healthy.", APPLY)
    manifests = leftover_files(host, supervision.standby[:1])
    return [Finding("error", "standby-left", message, path, remedy) for path in manifests]


def _require_access(api: Api, forbidden: list[Rule]) -> None:
    """Fail if the standby still lacks access that its log shows as forbidden, as it could never lead."""
    with contextlib.suppress(ApiError):
        if forbidden and (missing := access.as_findings(access.missing(api, forbidden))):
            raise ChangeFailed("; ".join(finding.message for finding in missing))


def _waits_for_lease(log: Sequence[str]) -> bool:
    return any(WAITING_FOR_LEASE in line.lower() for line in log)
