"""`show`: the config in force with the source of each setting, or one patch as it was given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from schedpatch.config import documents
from schedpatch.config.documents import Map, Place
from schedpatch.config.documents.parser import parse
from schedpatch.config.merging.node_settings import NODE_FLAGS
from schedpatch.config.resource_places import LINES
from schedpatch.config.tables.schema import TYPE_META
from schedpatch.host import secrets
from schedpatch.model import Finding, Patch, Rendering, Source, is_resource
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


def show_config(session: Session) -> ShowResult:
    state = session.store.state()
    wiring = session.detect(state)
    requests.require_state(wiring, state)
    plan = make_plan(session, wiring, state, replace(DesiredState.unchanged(state), installed=True))
    assert plan.rendering
    texts, settings = [], []
    for name in reversed(plan.rendering.files):
        text, found = _annotate(plan.rendering, name)
        texts.append(f"# {wiring.node.config_dir}/{name}\n{text}" if state.installed else text)
        settings += found
    launch = [each for patch in state.patches for each in _launch_settings(patch)]
    comments = "".join(f"# {each.path} {each.value}, from patch {each.origin}\n" for each in launch)
    findings = [replace(each.as_warning(), forceable=False) for each in drift(plan) if state.installed]
    if not state.installed:
        message = "this node is not patched; this is what its flags and base come to"
        findings.append(Finding("note", "unpatched", message))
    return ShowResult("---\n".join(texts) + comments, settings + launch, findings)


def show_patch(recorded: Sequence[Patch], name: str) -> ShowResult:
    [patch] = patches_named(recorded, [name])
    note = Finding("note", "origin", f"{patch.name} is from {patch.origin}")
    return ShowResult(text_of(patch), _launch_settings(patch), [note])


def text_of(patch: Patch) -> str:
    """Return the patch's text, followed by its options as comments."""
    options = [f"--set {patch.name}.{field}={value}" for field, value in patch.settings.items()]
    options += (f"{each.path} {each.value}" for each in _launch_settings(patch))
    options += (f"--allow {code}" for code in patch.allow)
    lines = (line for option in options for line in option.splitlines())
    text = patch.text.partition(f"\n{LINES}:\n")[0] if is_resource(patch.name) else patch.text
    return (text.removesuffix("\n") + "\n").lstrip("\n") + "".join(f"# {line}\n" for line in lines)


def _launch_settings(patch: Patch) -> list[Setting]:
    values = [
        *(("--scheduler-arg", f"{name}={value}") for name, value in patch.flags.items()),
        ("--image", patch.image),
        ("--binary", patch.binary),
        *(("--mount", f"{source}:{path}") for path, source in patch.mounts.items()),
    ]
    return [Setting(None, option, value, "patch", patch.name) for option, value in values if value]


def _annotate(rendering: Rendering, name: str) -> tuple[str, list[Setting]]:
    """Return a file as YAML with each value's source in a comment, and the same as a list of settings."""
    plain = documents.load(Source(name, rendering.files[name]))
    text = documents.dump(secrets.mask_all(plain))
    lines, settings = text.splitlines(), []
    comments: dict[int, str] = {}
    for written, value, place in _leaves(next(parse(Source(name, text))).value, rendering.trees[name]):
        source, origin = _origin_of(written, place)
        settings.append(Setting(name, written.path, documents.plain(value), source, origin))
        by_option = f", {place.source}" if place.source.startswith("--set ") else ""
        comments[written.line] = f"{source} {origin}{by_option}".strip()
    column = max((len(lines[number - 1]) for number in comments if len(lines[number - 1]) <= 64), default=0)
    for number, comment in comments.items():
        lines[number - 1] = f"{lines[number - 1]:{column}}  # {comment}"
    return "".join(f"{line}\n" for line in lines), settings


def _leaves(written: Map, tree: Map) -> Iterator[tuple[Place, Any, Place]]:
    """Yield each value's position in the text, the value, and the place that it came from."""
    for key, value in written.items():
        tree_key = key if key in tree else key.replace("Https", "HTTPS")
        original = tree.get(tree_key)
        if value and isinstance(value, Map) and isinstance(original, Map):
            yield from _leaves(value, original)
        elif value and isinstance(value, list) and all(isinstance(x, Map) for x in (*value, *tree[tree_key])):
            for item, source in zip(value, tree[tree_key], strict=True):
                yield from _leaves(item, source)
        else:
            yield written.at(key), value, tree.at(tree_key)


def _origin_of(written: Place, place: Place) -> tuple[Kind, str]:
    if written.path in (*TYPE_META, "algorithmSource.policy.file.path"):
        return "schedpatch", ""
    if place.patch:
        return "patch", place.patch
    if place.source == NODE_FLAGS.source:
        return ("flag", place.path) if place.path else ("node", "")
    return "base", place.position
