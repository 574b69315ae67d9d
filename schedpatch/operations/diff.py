"""`diff`: compare the patches and the config of two revisions."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Literal

from schedpatch.config.documents import decode_leniently
from schedpatch.host import Host
from schedpatch.model import CONFIG_FILES, Edit, Finding, Revision, advise, command, refusal
from schedpatch.operations import history
from schedpatch.operations.results import FileChange, diff_of
from schedpatch.operations.session import Session
from schedpatch.operations.show import text_of
from schedpatch.store.revisions import Store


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


@dataclass(frozen=True)
class Content:
    """A revision's patches by name, and its config files by path."""

    number: int
    patches: dict[str, str]
    files: dict[str, str]


UNPATCHED = Content(0, {}, {})


def diff_revisions(session: Session, before: int | None, after: int | None) -> DiffResult:
    store = session.store

    def content(number: int) -> Content:
        return content_of(store, session.host, history.kept_revision(store, number))

    return compare([each.number for each in store.kept()], content, before, after)


def compare(
    kept: Sequence[int], content: Callable[[int], Content], before: int | None, after: int | None
) -> DiffResult:
    """Compare `before` (0 is no patches) with `after` or the latest. With neither, show the last change."""

    def between(*numbers: int) -> DiffResult:
        old, new = (content(each) if each else UNPATCHED for each in numbers)
        patches = [
            PatchChange(each.path, each.action, diff_of(each)) for each in _edits(old.patches, new.patches)
        ]
        edits = [FileChange(each.path, each.action, diff_of(each)) for each in _edits(old.files, new.files)]
        return DiffResult(old.number, new.number, patches, edits, [])

    if not kept:
        remedy = advise("See `{}`.", command("show"))
        raise refusal("no-such-revision", "nothing has been applied here", remedy=remedy)
    if before is None and after is None:
        diffs = (between(old, new) for new, old in pairwise([*kept, 0]))
        last_change = next((each for each in diffs if each.patches or each.edits), None)
        return last_change or DiffResult(kept[0], kept[0], [], [], [])
    return between(before or 0, kept[0] if after is None else after)


def content_of(store: Store, host: Host, revision: Revision) -> Content:
    patches = {each.name: text_of(each) for each in revision.state.patches}
    files = {path: decode_leniently(each) for path, each in _config_files(store, host, revision).items()}
    return Content(revision.number, patches, files)


def _edits(old: dict[str, str], new: dict[str, str]) -> list[Edit]:
    before, after = (
        {name: text.encode(errors="replace") for name, text in each.items()} for each in (old, new)
    )
    edits = (Edit(name, "config", before.get(name), after.get(name)) for name in sorted({*old, *new}))
    return [each for each in edits if each.before != each.after]


def _config_files(store: Store, host: Host, revision: Revision) -> dict[str, bytes]:
    """Return the config files as of a revision. One that it did not change is in a later one's backup."""
    if not revision.state.needs:
        return {}
    flags = revision.state.needs.flags
    folder = posixpath.dirname(flags.get("config") or flags.get("policy-config-file") or "")
    contents = {path: host.read(path) for path in (f"{folder}/{name}" for name in CONFIG_FILES)}
    for each in takewhile(lambda later: later.number >= revision.number, store.kept()):
        for edit in each.edits:
            if edit.is_config and edit.path in contents:
                contents[edit.path] = edit.after if each.number == revision.number else edit.before
    return {path: content for path, content in contents.items() if content is not None}
