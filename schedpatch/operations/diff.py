"""`diff`: compare the patches and the config of two revisions."""

import posixpath
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from schedpatch.model import CONFIG_FILES, Edit, Finding, Revision, State, advise, command, refusal
from schedpatch.operations import history
from schedpatch.operations.results import FileChange, diff_of
from schedpatch.operations.session import Session
from schedpatch.operations.show import text_of


@dataclass(frozen=True)
class PatchChange:
    name: str
    action: Literal["create", "change", "delete"]
    diff: str


@dataclass(frozen=True)
class DiffResult:
    before: int
    after: int
    patches: list[PatchChange]
    edits: list[FileChange]
    findings: list[Finding]


def diff_revisions(session: Session, before: int | None = None, after: int | None = None) -> DiffResult:
    """Compare `before` (0 is no patches) with `after` or the latest. With neither, show the last change."""
    store = session.store
    kept = list(store.kept())
    if not kept:
        remedy = advise("See `{}`.", command("show"))
        raise refusal("no-such-revision", "nothing has been applied here", remedy=remedy)
    if before is None and after is None:
        diffs = (_compare(session, old, new) for new, old in pairwise([*kept, None]))
        last_change = next((each for each in diffs if each.patches or each.edits), None)
        return last_change or DiffResult(kept[0].number, kept[0].number, [], [], [])
    numbers = (before or 0, kept[0].number if after is None else after)
    return _compare(session, *(history.kept_revision(store, each) if each else None for each in numbers))


def _compare(session: Session, old: Revision | None, new: Revision | None) -> DiffResult:
    states = (each.state if each else State() for each in (old, new))
    texts = [{p.name: text_of(p).encode(errors="replace") for p in state.patches} for state in states]
    patches = [PatchChange(each.path, each.action, diff_of(each)) for each in _edits(*texts)]
    configs = _edits(_config_files(session, old), _config_files(session, new))
    edits = [FileChange(each.path, each.action, diff_of(each)) for each in configs]
    return DiffResult(old.number if old else 0, new.number if new else 0, patches, edits, [])


def _edits(old: dict[str, bytes], new: dict[str, bytes]) -> list[Edit]:
    edits = (Edit(name, "config", old.get(name), new.get(name)) for name in sorted({*old, *new}))
    return [each for each in edits if each.before != each.after]


def _config_files(session: Session, revision: Revision | None) -> dict[str, bytes]:
    """Return the config files as of a revision. One that it did not change is in a later one's backup."""
    if not (revision and revision.state.needs):
        return {}
    flags = revision.state.needs.flags
    folder = posixpath.dirname(flags.get("config") or flags.get("policy-config-file") or "")
    contents = {path: session.host.read(path) for path in (f"{folder}/{name}" for name in CONFIG_FILES)}
    for each in session.store.kept():
        for edit in each.edits if each.number >= revision.number else ():
            if edit.is_config and edit.path in contents:
                contents[edit.path] = edit.after if each.number == revision.number else edit.before
    return {path: content for path, content in contents.items() if content is not None}
