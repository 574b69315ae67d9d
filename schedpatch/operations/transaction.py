"""Carrying out a plan: journal, write, restart, verify, then keep or roll back."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import NoReturn

from schedpatch.host.clock import ChangeFailed, Clock, Interrupted
from schedpatch.model import Finding, Outcome, Plan, Refused, Revision, RolledBack, Stranded, refusal
from schedpatch.operations import checks, dead_man, leftovers, undo, writer
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session
from schedpatch.store import undo_script
from schedpatch.store.revisions import FOLDER, Store
from schedpatch.verify.health import Health
from schedpatch.verify.proof import Proof
from schedpatch.wiring.protocol import Launch, Wiring


@dataclass
class Transaction:
    session: Session
    store: Store
    wiring: Wiring
    plan: Plan
    request: Request
    health: Health | None
    """From before the change; None when offline."""
    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    restarts: bool = False

    def run(self) -> Revision:
        session, supervisor = self.session, self.wiring.supervisor
        folders = (*self.store.state().created_dirs, *self.plan.goal.created_dirs)
        self.restarts = session.host.live and self.plan.restart and not supervisor.absence()
        revision = self._journal()
        with self._undone_on_failure(revision):
            failure = self._change(revision)
            verified = self.restarts and not (self.gaps or failure)
            revision = replace(revision, outcome="kept", verified=verified, failure=failure or "")
            if not revision.uninstalls:
                self._commit(revision)
        self.findings += leftovers.clear(session, self.wiring.node, self.plan.edits, folders)
        if revision.uninstalls:
            self._close_uninstall(revision)
        return revision

    @contextlib.contextmanager
    def _undone_on_failure(self, revision: Revision) -> Iterator[None]:
        host = self.session.host
        timed = self.restarts and self.wiring.supervisor.restarts_api_server and not revision.uninstalls
        try:
            if timed and (reason := dead_man.arm(host, revision.number)):
                message = f"no timer would have undone this change had schedpatch died: {reason}"
                self.findings.append(Finding("warning", "no-timer", message))
            yield
        except (ChangeFailed, Refused) as error:
            self._roll_back(revision, error)
        except Exception as bug:
            undo.undo(self.session, self.store, revision, "interrupted", f"a bug in schedpatch: {bug!r}")
            raise
        finally:
            if timed:
                dead_man.disarm(host)

    def _close_uninstall(self, revision: Revision) -> None:
        """Committed last, since until then the journal is what gets an interrupted one finished."""
        removed = "schedpatch's wiring is removed, but"
        try:
            self._commit(revision)
        except ChangeFailed as error:
            remedy = "Mend that, then run `schedpatch uninstall` again."
            raise Stranded(
                Finding("error", "not-recorded", f"{removed} it {error}", remedy=remedy)
            ) from error
        if revision.failure:
            remedy = (
                f"Look at `{self.wiring.supervisor.log_command}`. `schedpatch rollback` brings the "
                "patches back."
            )
            raise Stranded(
                *self.findings,
                Finding("error", "not-recovered", f"{removed} {revision.failure}", remedy=remedy),
            )

    def _journal(self) -> Revision:
        running = self.health.instance if self.health else None
        supervisor = self.wiring.supervisor
        planned = {edit.path for edit in self.plan.edits}
        touched = supervisor.touched_by_restart() if self.health and self.plan.restart else ()
        revision = Revision(
            number=self.request.resumes.number if self.request.resumes else self.store.next_number(),
            time=datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
            command=self.request.command,
            outcome="pending",
            state=self.plan.goal,
            edits=(*self.plan.edits, *(edit for edit in touched if edit.path not in planned)),
            restart=self.plan.restart,
            input=self.request.input,
            instance=running.identity if running else "",
        )
        if self.request.resumes:
            return replace(revision, edits=self.request.resumes.edits)
        script = undo_script.render(
            revision, supervisor.interim_forms, supervisor.restart_command(), user=self.wiring.node.user
        )
        try:
            self.store.begin(revision, {undo_script.NAME: script})
        except OSError as error:
            message = f"cannot hold the backups: {error.strerror}"
            raise refusal(
                "state-unwritable", message, where=FOLDER, remedy=checks.writable_remedy(FOLDER)
            ) from error
        return revision

    def _change(self, revision: Revision) -> str | None:
        """Raises `ChangeFailed`. A full uninstall is never undone, so its failure is returned instead."""
        session, supervisor = self.session, self.wiring.supervisor
        files = writer.Writer(session.host, self.wiring.node)
        writes = [edit for edit in self.plan.edits if not edit.retires_config]
        clock = Clock(session.timeout or supervisor.default_timeout)
        if not revision.uninstalls:
            clock.stop = session.stop
        if not self.restarts:
            files.write_all(writes)
            writer.reload_units(session.host, writes)
            clock.check()
            if session.host.live and self.plan.restart:
                self.gaps.append("nothing was verified: nothing is running that would restart the scheduler")
            return None

        session.progress(f"Restarting {supervisor.restarts}")
        launch = supervisor.restart(writes, files.write, clock)
        writer.reload_units(session.host, writes)
        clock.stop = session.stop
        try:
            self._prove(launch, clock, files)
        except ChangeFailed as error:
            if not revision.uninstalls:
                raise
            if not isinstance(error, Interrupted):
                return str(error)
            self.gaps.append(f"the new scheduler was not verified: {error}")
        return None

    def _prove(self, launch: Launch, clock: Clock, files: writer.Writer) -> None:
        host, rendering = self.session.host, self.plan.rendering
        wiring = self.session.detect(self.plan.goal)
        proof = Proof(
            host, wiring, launch, clock, self.session.progress, files.guard, self.gaps, self.request.undoes
        )
        instance = proof.of_health()
        api = checks.scheduler_access(host, wiring)
        proof.of_access(instance, api, rendering)
        if rendering:
            proof.of_config(instance, rendering)
        proof.of_stability(instance)
        proof.of_nothing_forbidden(api)

    def _commit(self, revision: Revision) -> None:
        try:
            self.store.finish(revision)
        except OSError as error:
            if self.store.pending():  # Otherwise only the final sync failed, and the commit stands.
                raise ChangeFailed(f"cannot record it in {FOLDER}: {error.strerror}") from error
        with contextlib.suppress(OSError):
            self.store.prune()

    def _roll_back(self, revision: Revision, error: Exception) -> NoReturn:
        outcome: Outcome = "interrupted" if isinstance(error, Interrupted) else "rolled-back"
        problem = undo.undo(self.session, self.store, revision, outcome, str(error))
        with contextlib.suppress(OSError):
            self.store.prune()
        supervisor = self.wiring.supervisor
        advice = (
            "Run the command again." if outcome == "interrupted" else "Mend that, then run the command again."
        )
        failed = Finding("error", "change-failed", str(error), remedy=advice)
        back = "the previous files are back"
        if problem and self.health and not self.health.problem:
            remedy = f"Look at `{supervisor.log_command}` and the kubelet's log, and run `schedpatch doctor`."
            message = f"{back}, but the scheduler has not recovered: {problem}"
            raise Stranded(
                replace(failed, remedy=""), Finding("error", "not-recovered", message, remedy=remedy)
            )
        after = (
            ""
            if not self.health
            else ", and the scheduler is " + ("as unhealthy as before" if problem else "healthy")
        )
        raise RolledBack(failed, Finding("note", "rolled-back", f"rolled back: {back}{after}"))
