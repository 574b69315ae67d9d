"""A node's record: its config and recent revisions, masked, as its agent publishes them."""

import base64
import contextlib
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import cast

import msgspec

from schedpatch.host import secrets
from schedpatch.model import Base, Code, Finding, Patch, Refused, State, Target, refusal
from schedpatch.model.findings import Severity
from schedpatch.model.release import VERSION
from schedpatch.operations import diff, history, show
from schedpatch.operations.change import base
from schedpatch.operations.diagnose import doctor
from schedpatch.operations.requests import digest_of
from schedpatch.operations.session import Session
from schedpatch.store.revisions import Store
from schedpatch.verify import in_force
from schedpatch.wiring.protocol import Wiring

MAX_REVISIONS = 10
"""How many revisions are published with their contents."""
MAX_BYTES = 190 * 1024
"""Five nodes' records then fit into one ConfigMap."""
MAX_DECODED_BYTES = 64 * 2**20
PLACEHOLDER = base64.b64encode(b"-----BEGIN MASKED ")
"""Stands in for a masked value. It passes as a plain YAML word, and as a key."""

Note = tuple[Severity, str, str, str, str]
"""A finding's severity, code, message, place and remedy. The code may be a later version's."""


@dataclass(frozen=True)
class Ingredients:
    """What the node's config is composed from, and what its scheduler is given now."""

    target: Target
    base: Base
    patches: tuple[Patch, ...]
    running: Target
    running_files: Base


@dataclass(frozen=True)
class Record:
    written_by: str
    distro: str
    pod: tuple[str, str] | None
    patches_digest: str
    revisions: list[history.RevisionRecord]
    contents: list[diff.Content]
    """Of the latest revisions that took effect, newest first."""
    faults: list[Note]
    """What `doctor` finds in the node's files."""
    text: str = ""
    settings: tuple[show.Setting, ...] = ()
    notes: tuple[Note, ...] = ()
    """These three are what `show` gives. If the config cannot be rendered, the notes say why."""
    ingredients: Ingredients | None = None


def version_of(session: Session, wiring: Wiring) -> object:
    """Return a value that changes whenever the node's record would, and is quick to get."""
    newest, node = next(Store(session.host, skip_damaged=True).newest_first(), None), wiring.node
    files = [*node.wiring_files, *node.config_files]
    if newest and newest.state.base:
        files += filter(None, (newest.state.base.config, newest.state.base.policy))
    contents = [hash(session.host.read(each)) for each in files]
    running = in_force.config(wiring)
    return newest and (newest.number, newest.outcome), node.version, node.flags, contents, hash(running)


def of_node(session: Session, wiring: Wiring) -> Record:
    store = Store(session.host, skip_damaged=True)
    state = store.state()
    record = Record(
        VERSION,
        wiring.node.distro,
        wiring.node.pod,
        digest_of(state.patches),
        history.list_revisions(session.host).revisions,
        [diff.content_of(store, session.host, each) for each in islice(store.kept(), MAX_REVISIONS)],
        _notes(doctor.faults_in_files(session, wiring, state)),
    )
    try:
        shown = show.show_config(session)
        record = replace(record, text=shown.text, settings=tuple(shown.settings))
        record = replace(record, notes=tuple(_notes(shown.findings)))
        record = replace(record, ingredients=_ingredients(session, wiring, state))
    except Refused as refused:
        record = replace(record, notes=tuple(_notes(refused.findings)))
    return cast(Record, secrets.mask_all(record))


def encode(record: Record) -> str:
    """Return the record compressed, without the oldest contents if it is too large. Raises `Refused`."""
    for kept in range(len(record.contents), -1, -1):
        data = msgspec.json.encode(replace(record, contents=record.contents[:kept]))
        if len(text := base64.b64encode(zlib.compress(data)).decode()) <= MAX_BYTES:
            return text
    message = f"the node's config takes more than {MAX_BYTES // 1024} KiB when it is compressed"
    raise refusal("too-large", message, remedy="Run the commands that read it on the node.")


def decode(text: str, node: str) -> Record:
    writer = "another version of schedpatch"
    with contextlib.suppress(ValueError, LookupError, TypeError, zlib.error):
        data = msgspec.json.decode(zlib.decompressobj().decompress(base64.b64decode(text), MAX_DECODED_BYTES))
        writer = f"schedpatch {data['written_by']}"
        return msgspec.convert(data, Record)
    message = f"its record was written by {writer}, and this one, {VERSION}, cannot read it"
    raise refusal("unpublished", message, where=node, remedy="Use the same version as the agents.")


def findings_in(notes: Iterable[Note], node: str) -> list[Finding]:
    """Return the notes as findings. A command in a remedy is one to run on that node."""
    return [
        Finding(
            severity,
            cast(Code, code),
            message,
            ": ".join(filter(None, (node, where))),
            f"On that node: {remedy}" if "schedpatch " in remedy else remedy,
        )
        for severity, code, message, where, remedy in notes
    ]


def with_placeholders(ingredients: Ingredients) -> Ingredients:
    """Return ingredients that compose. No extender is called with them, so no secret is missed."""
    data = msgspec.json.encode(ingredients).replace(secrets.MASK.encode(), PLACEHOLDER)
    return msgspec.json.decode(data, type=Ingredients)


def _ingredients(session: Session, wiring: Wiring, state: State) -> Ingredients:
    found, node = base.read(session, wiring, state)[0], wiring.node
    return Ingredients(
        replace(base.target(wiring, found), addresses=state.addresses),
        found,
        state.patches,
        Target(node.known_version(), node.config_dir, None, node.flags, node.image),
        in_force.read_files(wiring, node.flags),
    )


def _notes(findings: Iterable[Finding]) -> list[Note]:
    return [(each.severity, each.code, each.message, each.where, each.remedy) for each in findings]
