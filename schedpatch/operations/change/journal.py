"""The journal: it backs a change up, runs its steps forwards or back, and records the outcome."""

import contextlib
import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from schedpatch.host import ChangeFailed, Deadline, Interrupted, atomic, secrets, trace
from schedpatch.host.root import Host, writable_remedy
from schedpatch.model import Checkpoint, Edit, Finding, Outcome, Revision, Stranded, advise, refusal
from schedpatch.model.remedies import UNINSTALL
from schedpatch.operations.change import lease_release
from schedpatch.operations.change.run import CheckedPlan, Run
from schedpatch.store import undo_script
from schedpatch.store.revisions import FOLDER, Store
from schedpatch.verify import health
from schedpatch.wiring.protocol import Wiring
from schedpatch.wiring.steps import Step, Write


@dataclass
class Writer:
    """Runs steps, and notices if anything else touches the files that they write."""

    host: Host
    deadline: Deadline
    user: int  # The scheduler's, who must be able to read the config.
    _written: dict[str, bytes | None] = field(default_factory=dict, init=False)

    def run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            with trace.timed("step", name=step.name):
                if isinstance(step, Write):
                    self._write(step.edit, step.content)
                else:
                    step.run(self.deadline)

    def check_untouched(self) -> None:
        """Raise `Interrupted` if something else has changed a file that was written."""
        for path, content in self._written.items():
            self._require_content(path, content)

    def _write(self, edit: Edit, content: bytes | None) -> None:
        """Write or remove the file, unless something else has changed it since the plan was made."""
        current, path = self._written.get(edit.path, edit.before), self.host.path(edit.path)
        # It is no conflict if another tool has already written the same content.
        if content == edit.after == self.host.read(edit.path):
            current = content
        check_unchanged = partial(self._require_content, edit.path, current)
        check_unchanged()
        try:
            if content is None:
                atomic.remove(path)
            elif content != current:
                atomic.make_folders(path.parent, 0o755)
                mode, owner = self._permissions(edit, content, is_new=current is None)
                atomic.write(path, content, mode=mode, owner=owner, last_check=check_unchanged)
                link = self.host.path(posixpath.dirname(edit.path)) / posixpath.basename(edit.path)
                if link != path:
                    os.utime(link, follow_symlinks=False)  # The kubelet watches the link, not its target.
        except OSError as error:
            raise ChangeFailed(f"cannot write {edit.path}: {error.strerror}") from error
        self._written[edit.path] = content

    def _permissions(self, edit: Edit, content: bytes, *, is_new: bool) -> tuple[int | None, int | None]:
        """Return the mode and the owner. None keeps an existing file's, and makes a new file private."""
        if edit.is_config:
            # The scheduler's user is unknown if its image sets it, so only secrets narrow the mode.
            return (0o600, self.user) if secrets.contains_secret(content) else (0o644, None)
        return 0o644 if is_new and edit.kind == "unit" else None, None

    def _require_content(self, path: str, content: bytes | None) -> None:
        if self.host.read(path) != content:
            raise Interrupted(f"something else changed {path} in the meantime")


@dataclass
class Journal(Writer):
    """A pending revision, and the writer for its steps."""

    store: Store
    revision: Revision

    @classmethod
    def begin(cls, run: Run, checked: CheckedPlan) -> "Journal":
        """Record the plan as pending, with its backups and its undo script."""
        session, plan, supervisor = run.session, checked.plan, checked.wiring.supervisor
        running = checked.health.instance if checked.health else None
        revision = replace(
            run.store.new(run.request.command, run.request.input, plan.goal),
            edits=tuple(supervisor.with_restart_edits(plan.edits)) if plan.restart else plan.edits,
            restart=plan.restart,
            instance=running.identity if running else "",
            checkpoint=checkpoint_of(checked.wiring),
        )
        deadline = Deadline(session.timeout or supervisor.traits.timeout)
        if not revision.uninstalls:  # A signal does not stop an uninstall.
            deadline.stop = session.stop
        script = undo_script.render(revision, supervisor.traits, checked.node.user)
        try:
            with trace.timed("phase", name="open journal"):
                run.store.begin(revision, {undo_script.NAME: script})
        except OSError as error:
            message, remedy = f"cannot hold the backups: {error.strerror}", writable_remedy(FOLDER)
            raise refusal("state-unwritable", message, where=FOLDER, remedy=remedy) from error
        journal = cls(session.host, deadline, checked.node.user, run.store, revision)
        journal._written.update(unedited_configs(checked))
        return journal

    @trace.timed("phase", name="commit")
    def commit(self, failure: str, verified: bool = False, proofs: Sequence[str] = ()) -> Revision:
        self.revision = replace(self.revision, verified=verified, proofs=tuple(proofs))
        try:
            return self.close("kept", failure)
        except OSError as error:
            problem = f"cannot record it in {FOLDER}: {error.strerror}"
            if not self.revision.uninstalls:
                raise ChangeFailed(problem) from error
            remedy = advise("Fix that, then run `{}` again.", UNINSTALL)
            message = f"schedpatch's wiring is removed, but it {problem}"
            raise Stranded(Finding("error", "not-recorded", message, remedy=remedy)) from error

    def close(self, outcome: Outcome, failure: str) -> Revision:
        closed = replace(self.revision, outcome=outcome, failure=failure)
        try:
            self.store.finish(closed)
        except OSError:
            if self.store.pending():  # Otherwise only the final sync failed, and the record stands.
                raise
        with contextlib.suppress(OSError):
            self.store.prune()
            if (note := self.host.path(lease_release.NOTE)).exists():
                atomic.remove(note)
        return closed


def unedited_configs(checked: CheckedPlan) -> dict[str, bytes]:
    """Return the configs that the plan does not write. A restart loads them too, so they must not change."""
    plan, edited = checked.plan, {edit.path for edit in checked.plan.edits}
    files = plan.rendering.files if plan.rendering else {}
    paths = {f"{checked.node.config_dir}/{name}": text.encode() for name, text in files.items()}
    return {path: content for path, content in paths.items() if path not in edited}


def checkpoint_of(wiring: Wiring) -> Checkpoint:
    node = wiring.node
    return Checkpoint(wiring.supervisor.supervision, health.endpoint(node)[0], node.user, node.wiring_files)
