"""`show`: the config in force with the source of each setting, or one patch as it was given."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from schedpatch.config import documents
from schedpatch.config.documents import Map, Place
from schedpatch.config.documents.parser import parse
from schedpatch.config.merging.node_settings import NODE_FLAGS
from schedpatch.config.tables.schema import TYPE_META
from schedpatch.host import secrets
from schedpatch.model import Finding, Patch, Rendering, Source
from schedpatch.operations import requests
from schedpatch.operations.change.planning import make_plan
from schedpatch.operations.diagnose.status import drift
from schedpatch.operations.patch_input import patches_named
from schedpatch.operations.requests import DesiredState
from schedpatch.operations.session import Session

Kind = Literal["patch", "base", "flag", "node", "schedpatch"]


@dataclass(frozen=True)
class Setting:
    file: str | None
    """None for a flag, an image or a mount."""
    path: str
    value: Any
    source: Kind
    origin: str
    """The patch's name, the base's file and line, or the flag."""


@dataclass(frozen=True)
class ShowResult:
    text: str
    settings: list[Setting]
    findings: list[Finding]


def in_force(session: Session) -> ShowResult:
    state = session.store.state()
    wiring = session.detect(state)
    requests.require_state(wiring, state)
    plan = make_plan(session, wiring, state, replace(DesiredState.unchanged(state), installed=True))
    assert plan.rendering
    texts, settings = [], []
    for name in reversed(plan.rendering.files):
        text, found = _marked(plan.rendering, name)
        texts.append(f"# {wiring.node.config_dir}/{name}\n{text}" if state.installed else text)
        settings += found
    launch = [each for patch in state.patches for each in _launch(patch)]
    comments = "".join(f"# {each.path} {each.value}, from patch {each.origin}\n" for each in launch)
    findings = [
        Finding("note", "unpatched", "this node is not patched; this is what its flags and base come to")
    ]
    if state.installed:
        findings = [replace(each.as_warning(), forceable=False) for each in drift(plan)]
    return ShowResult("---\n".join(texts) + comments, settings + launch, findings)


def one_patch(session: Session, name: str) -> ShowResult:
    [patch] = patches_named(session.store.state().patches, [name])
    return ShowResult(
        text_of(patch), _launch(patch), [Finding("note", "origin", f"{patch.name} is from {patch.origin}")]
    )


def text_of(patch: Patch) -> str:
    """Its own text, and as comments, the options that go with it."""
    options = [f"--set {patch.name}.{field}={value}" for field, value in patch.settings.items()]
    options += (f"{each.path} {each.value}" for each in _launch(patch))
    lines = (line for option in options for line in option.splitlines())
    return (patch.text.removesuffix("\n") + "\n").lstrip("\n") + "".join(f"# {line}\n" for line in lines)


def _launch(patch: Patch) -> list[Setting]:
    values = [
        *(("--scheduler-arg", f"{name}={value}") for name, value in patch.flags.items()),
        *(
            (option, value)
            for option, value in (("--image", patch.image), ("--binary", patch.binary))
            if value
        ),
        *(("--mount", f"{source}:{path}") for path, source in patch.mounts.items()),
    ]
    return [Setting(None, option, value, "patch", patch.name) for option, value in values]


def _marked(rendering: Rendering, name: str) -> tuple[str, list[Setting]]:
    """As YAML, with a comment on each line that holds a value."""
    plain = documents.load(Source(name, rendering.files[name]))
    text = documents.dump(secrets.mask_all(plain))
    lines, settings = text.splitlines(), []
    marks: dict[int, str] = {}
    for written, value, place in _leaves(next(parse(Source(name, text))).value, rendering.trees[name]):
        source, origin = _source(written, place)
        settings.append(Setting(name, written.path, documents.plain(value), source, origin))
        by_option = f", {place.source}" if place.source.startswith("--set ") else ""
        marks[written.line] = f"{source} {origin}{by_option}".strip()
    column = max((len(lines[number - 1]) for number in marks if len(lines[number - 1]) <= 64), default=0)
    for number, mark in marks.items():
        lines[number - 1] = f"{lines[number - 1]:{column}}  # {mark}"
    return "".join(f"{line}\n" for line in lines), settings


def _leaves(written: Map, tree: Map) -> Iterator[tuple[Place, Any, Place]]:
    """Each value, with where it is in the text and where it came from."""
    for key, value in written.items():
        own = key.replace("Https", "HTTPS") if key not in tree else key
        if value and isinstance(value, Map) and isinstance(tree[own], Map):
            yield from _leaves(value, tree[own])
        elif (
            value and isinstance(value, list) and all(isinstance(each, Map) for each in (*value, *tree[own]))
        ):
            for item, source in zip(value, tree[own], strict=True):
                yield from _leaves(item, source)
        else:
            yield written.at(key), value, tree.at(own)


def _source(written: Place, place: Place) -> tuple[Kind, str]:
    if written.path in (*TYPE_META, "algorithmSource.policy.file.path"):
        return "schedpatch", ""
    if place.patch:
        return "patch", place.patch
    if place.source == NODE_FLAGS.source:
        return ("flag", place.path) if place.path else ("node", "")
    return "base", place.position
