"""Numbered revisions. The last kept one is the node's state, and a pending one is the journal."""

import contextlib
import re
import shutil
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from schedpatch.host import atomic, trace
from schedpatch.host.root import Host, unreadable
from schedpatch.model import Refused, Revision, State
from schedpatch.store import format as revision_format
from schedpatch.store.format import Damaged

FOLDER = "/var/lib/schedpatch"
REVISIONS = f"{FOLDER}/revisions"
FALLBACK_DIRS = ("/etc/schedpatch-state", "/run/schedpatch")
"""Where an undo is recorded while `FOLDER` is full or read-only. The first outlasts a reboot."""
RECORD = "revision.json"
KEPT_REVISIONS = 20
_NUMBER = re.compile("[1-9][0-9]*")


class Store:
    def __init__(self, host: Host, *, skip_damaged: bool = False, may_use_fallback: bool = False) -> None:
        self._host, self._skip_damaged, self._may_use_fallback = host, skip_damaged, may_use_fallback

    def numbers(self) -> list[int]:
        """Return the revision numbers, newest first."""
        return sorted({*self._numbers_in(REVISIONS), *self.in_fallback_dir()}, reverse=True)

    def in_fallback_dir(self) -> dict[int, str]:
        """Return the folder of each revision that is outside `FOLDER`, by its number."""
        parents = (f"{each}/revisions" for each in FALLBACK_DIRS)
        return {number: f"{parent}/{number}" for parent in parents for number in self._numbers_in(parent)}

    def _numbers_in(self, folder: str) -> list[int]:
        names = (path.rpartition("/")[2] for path in self._host.entries(folder))
        return [int(name) for name in names if _NUMBER.fullmatch(name)]

    def folder_of(self, number: int) -> str:
        return self.in_fallback_dir().get(number, f"{REVISIONS}/{number}")

    def read(self, number: int) -> Revision:
        where = f"{self.folder_of(number)}/{RECORD}"
        try:
            with trace.timed("read", path=where):
                content = self._host.path(where).read_bytes()
        except PermissionError as error:
            raise unreadable(where, error) from error
        except OSError as error:
            raise revision_format.damaged(where, f"cannot be read: {error.strerror}") from error
        revision = revision_format.decode(content, where)
        if revision.number != number:
            raise revision_format.damaged(where, f"holds revision {revision.number}")
        return revision

    def newest_first(self) -> Iterator[Revision]:
        """Yield the revisions. A damaged one is skipped if it is older than the current one."""
        past_current = False
        for number in self.numbers():
            try:
                revision = self.read(number)
            except Damaged:
                if not (past_current or self._skip_damaged):
                    raise
                continue
            past_current |= revision.outcome == "kept"
            yield revision

    def kept(self) -> Iterator[Revision]:
        return (revision for revision in self.newest_first() if revision.outcome == "kept")

    def state(self) -> State:
        return next((revision.state for revision in self.kept()), State())

    def pending(self) -> Revision | None:
        newest = next(self.newest_first(), None)
        return newest if newest and newest.outcome == "pending" else None

    def has_damage(self) -> bool:
        """Return whether `skip_damaged` is skipping a revision that the current state depends on."""
        try:
            if self._skip_damaged:
                Store(self._host).state()
        except Damaged:
            return True
        return False

    def new(self, command: str, input: str, state: State) -> Revision:
        """Return the next revision, pending and with no edits yet."""
        now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
        return Revision(max(self.numbers(), default=0) + 1, now, command, "pending", state, (), False, input)

    def begin(self, revision: Revision, extras: dict[str, bytes]) -> None:
        """Write a pending revision, with plain backup copies of the files that it replaces."""
        backups = {f"backup{edit.path}": edit.before for edit in revision.edits if edit.before is not None}
        files = backups | extras | {RECORD: revision_format.encode(revision)}
        try:
            self._create(FOLDER, revision.number, files)
        except OSError:
            if not self._may_use_fallback:
                raise
            self._create_in_fallback_dir(revision.number, files)

    def finish(self, revision: Revision) -> None:
        """Record the outcome. For a change that is kept, this one rename is the commit."""
        content = revision_format.encode(revision)
        try:
            self._write_record(self.folder_of(revision.number), content)
        except OSError:
            if not self._may_use_fallback or revision.number in self.in_fallback_dir() or not self.pending():
                raise
            self._create_in_fallback_dir(revision.number, {RECORD: content})

    def move_from_fallback_dir(self) -> None:
        """Move revisions back to `FOLDER` if it is writable again. The caller must hold the lock."""
        with contextlib.suppress(OSError):
            for number, folder in sorted(self.in_fallback_dir().items()):
                source = self._host.path(folder)
                if number in self._numbers_in(REVISIONS):
                    self._write_record(f"{REVISIONS}/{number}", (source / RECORD).read_bytes())
                else:
                    files = filter(Path.is_file, source.rglob("*"))
                    contents = {str(file.relative_to(source)): file.read_bytes() for file in files}
                    self._create(FOLDER, number, contents)
                _discard(source)
        for folder in (path for each in FALLBACK_DIRS for path in (f"{each}/revisions", each)):
            with contextlib.suppress(OSError):
                self._host.path(folder).rmdir()

    def _create_in_fallback_dir(self, number: int, files: dict[str, bytes]) -> None:
        lasting, in_memory = FALLBACK_DIRS
        try:
            self._create(lasting, number, files)
        except OSError:
            self._create(in_memory, number, files)

    def _write_record(self, folder: str, content: bytes) -> None:
        record = self._host.path(f"{folder}/{RECORD}")
        atomic.make_folders(record.parent, 0o700)
        atomic.write(record, content, mode=0o600)

    def _create(self, state_dir: str, number: int, files: dict[str, bytes]) -> None:
        """Create a revision's folder atomically."""
        final = self._host.path(f"{state_dir}/revisions/{number}")
        staged = atomic.staging_path(final)
        try:
            shutil.rmtree(staged, ignore_errors=True)
            atomic.make_folders(self._host.path(state_dir), 0o700)
            self._host.path(state_dir).chmod(0o700)  # A package or the kubelet may have made it.
            atomic.make_folders(final.parent, 0o700)
            for name, content in files.items():
                for folder in reversed(Path(name).parents):
                    atomic.make_folders(staged / folder, 0o700)
                atomic.write(staged / name, content, mode=0o600)
            staged.rename(final)
            atomic.sync_folder(final.parent)
        except OSError:
            with contextlib.suppress(OSError):
                final.rename(staged)
            shutil.rmtree(staged, ignore_errors=True)
            with contextlib.suppress(OSError):
                final.parent.rmdir()
            raise

    def prune(self) -> None:
        """Delete old revisions, except the current one and the default target of `rollback`."""
        try:
            surplus = self.numbers()[KEPT_REVISIONS:]
            kept = list(self.kept()) if surplus else []
        except Refused:
            return  # It is unclear which are needed, and pruning must not fail the change.
        earlier = [each for each in kept if not each.state.has_same_patches(kept[0].state)]
        needed = [revision.number for revision in (*kept[:1], *earlier[:1])]
        for number in surplus:
            if number not in needed:
                _discard(self._host.path(self.folder_of(number)))


def _discard(folder: Path) -> None:
    # Renamed first, so that a crash cannot leave half a revision under a number.
    renamed = folder.with_name(".discarded")
    shutil.rmtree(renamed, ignore_errors=True)
    folder.rename(renamed)
    shutil.rmtree(renamed, ignore_errors=True)
