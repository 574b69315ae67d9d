"""Keeping pods scheduled through a restart: the lease goes from the old scheduler to a standby to the new.

Only the lease decides which of them acts, so two never do.
"""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from urllib.parse import urlsplit

from schedpatch.cluster.members import ApiError
from schedpatch.host import ChangeFailed, Clock, Host, Instance
from schedpatch.model import Edit, Finding, Supervision
from schedpatch.operations.change.executor import Writer
from schedpatch.verify import access, after, health
from schedpatch.verify.after.watch import Watch
from schedpatch.verify.lease import SchedulerLease, election_of
from schedpatch.wiring.protocol import Launch, NoStandby, Standby, Supervisor
from schedpatch.wiring.steps import Action, Write

CAMPAIGNING = "attempting to acquire leader lease"
"""What a scheduler logs once its caches are full."""
QUICK_POLL_SECONDS = 0.005
EXIT_SECONDS = 5
SECOND_TRY_SECONDS = 5
"""A scheduler that has only just started may leave the lease free for this long."""
SLOW_FILL_SECONDS = 1
"""Caches that fill faster than this are as good as full when the port opens."""
NEARLY_FULL = 0.9


class Handover(contextlib.ExitStack):
    def __init__(
        self, writer: Writer, supervisor: Supervisor, admin: Sequence[str], *, uses_api: bool
    ) -> None:
        """`admin` is the node's admin kubeconfigs, with which a scheduler's metrics are read."""
        super().__init__()
        self._writer, self._supervisor, self._admin, self._uses_api = writer, supervisor, admin, uses_api
        self._cache_bytes = 0
        self.standby: Standby | None = None

    def start(self, edits: Sequence[Edit], clock: Clock, progress: Callable[[str], None]) -> None:
        """Have one ready to lead. Raises `NoStandby` if there can be none, `ChangeFailed` if it fails."""
        standby = self._supervisor.standby(edits)
        self._require_one_lease(standby.launch, clock)
        progress("Starting a standby scheduler")
        self.standby = standby
        self._writer.run(standby.steps)
        watch = Watch(
            restart=standby,
            endpoint=health.endpoint(standby.launch)[0],
            settle_seconds=0,
            clock=clock,
            progress=lambda step: None,
            guard=self._writer.guard,
        )
        after.prove(after.STANDBY, watch)
        self._await_caches(standby, watch)

    def adopt(self) -> bool:
        """Take on the standby of the change that is being undone, if it is running."""
        self.standby = self._supervisor.left_standby()
        return bool(self.standby and self.standby.instance())

    def before_restart(self) -> Callable[[], None]:
        """Returns what to do the moment that the scheduler which runs now has exited."""
        if not self.standby:
            self.discard()  # One that was left earlier may not share the new scheduler's lease.
        return self._freeing(self._supervisor.instance(), self._supervisor.launch())

    def release(self, watch: Watch) -> None:
        """Just ahead of the new scheduler's first try for the lease. Its second is 2 to 4 s later."""
        if not (self.standby and (standby := self.standby.instance())):
            self.discard()
            return
        free_lease = self._freeing(standby, self.standby.launch)
        watch.progress("Handing over from the standby")
        new, port = watch.wait_for_instance(), urlsplit(watch.endpoint).port or 0

        def is_about_to_try() -> bool:
            return new.listens_on(port) and new.bytes_read() >= NEARLY_FULL * self._cache_bytes

        # Looking for a crash is slow, so that is done only once the process has gone.
        quick = replace(watch.clock, poll=QUICK_POLL_SECONDS)
        quick.until(lambda: is_about_to_try() or not new.alive() or self._is_campaigning())
        if not watch.until(lambda: new.listens_on(port)):
            raise ChangeFailed(f"the new scheduler did not listen on port {port} within {quick.timeout:g} s")
        self._stop(standby, free_lease)

    def discard(self) -> None:
        """Remove any standby now, whatever it is doing."""
        left, self.standby = self._supervisor.left_standby(), None
        process = left.instance() if left else None
        self._stop(process, self._freeing(process, left.launch if left else None))

    def _require_one_lease(self, new: Launch, clock: Clock) -> None:
        old = self._supervisor.launch() or new
        if not (election_of(old).is_held and election_of(new).is_held):
            raise NoStandby("leader election is off, so two schedulers would both place pods")
        if election_of(old) != election_of(new):
            raise NoStandby("the lease changes, so two schedulers would both place pods")
        try:
            with self._lease(old) as lease:
                # The process may be older than its files, and not wait for the lease at all.
                if self._supervisor.instance() and not clock.until(lease.holder, SECOND_TRY_SECONDS):
                    raise NoStandby("the running scheduler holds no lease")
        except ApiError as error:
            raise NoStandby(f"the scheduler's lease cannot be read ({error})") from error

    def _lease(self, launch: Launch) -> SchedulerLease:
        if not self._uses_api:
            raise ApiError("--no-cluster was given")
        return SchedulerLease(self._writer.host, launch, self._admin)

    def _await_caches(self, standby: Standby, watch: Watch) -> None:
        def is_campaigning() -> bool:
            log = standby.log()
            if refused := access.as_findings(access.forbidden_in(log)):
                raise ChangeFailed("; ".join(finding.message for finding in refused))
            return _campaigns(log)

        if not watch.until(is_campaigning):
            raise ChangeFailed(f"its caches were not full within {watch.clock.timeout:g} s")
        if time.monotonic() - watch.healthy_at > SLOW_FILL_SECONDS:
            # The new scheduler will read as much, which shows how far along it is at any speed.
            self._cache_bytes = watch.wait_for_instance().bytes_read()

    def _is_campaigning(self) -> bool:
        return self._cache_bytes > 0 and _campaigns(self._supervisor.log())

    def _freeing(self, process: Instance | None, launch: Launch | None) -> Callable[[], None]:
        """A scheduler sometimes exits without releasing its lease, which would cost 15 s."""
        with contextlib.suppress(ApiError):
            if process and launch:
                lease = self.enter_context(self._lease(launch))
                if identity := lease.identity_of(process):
                    return lambda: None if process.alive() else lease.free(identity)
        return lambda: None

    def _stop(self, standby: Instance | None, free_lease: Callable[[], None]) -> None:
        removals = standby_removal(self._writer.host, self._supervisor.supervision)

        def end(_: Clock) -> None:
            if standby:
                standby.terminate()  # The kubelet would too, but too late.
                Clock(EXIT_SECONDS, poll=QUICK_POLL_SECONDS).until(lambda: not standby.alive())
                free_lease()

        # The manifest goes first, or the kubelet would start it again.
        self._writer.run([*removals[:1], Action("end the standby", end), *removals[1:]] if removals else [])


def standby_removal(host: Host, supervision: Supervision) -> list[Write]:
    found = {path: host.read(path) for path in supervision.standby}
    return [Write(Edit(path, "manifest", now, None), None) for path, now in found.items() if now is not None]


def left_behind(host: Host, supervision: Supervision) -> list[Finding]:
    message = "is a standby scheduler, left by a change that did not finish. It may be the one placing pods"
    remedy = "Run `schedpatch apply`, which removes it once the real scheduler is healthy."
    manifests = filter(host.exists, supervision.standby[:1])
    return [Finding("error", "standby-left", message, path, remedy) for path in manifests]


def _campaigns(log: Sequence[str]) -> bool:
    return any(CAMPAIGNING in line.lower() for line in log)
