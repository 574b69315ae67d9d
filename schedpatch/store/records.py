"""State format 1. These fields are released: optional ones may be added, but none changed or removed."""

from typing import Any, Literal

from msgspec import Struct


class Content(bytes):
    """A file's bytes. In JSON it is text, with a lone surrogate for each byte that is not UTF-8."""


class Version(Struct):
    minor: int
    patch: int = 0


class Patch(Struct):
    name: str
    origin: str
    text: str = ""
    flags: dict[str, str] = {}
    image: str | None = None
    image_minor: int | None = None
    owner: Literal["cli", "agent"] = "cli"
    settings: dict[str, str] = {}
    binary: str | None = None
    mounts: dict[str, str] = {}
    allow: tuple[str, ...] = ()


class Image(Struct):
    ref: str
    binary: str | None = None
    needs_root: bool = False


class LaunchRequirements(Struct):
    digest: str
    flags: dict[str, str | None]
    files: tuple[str, ...] = ()
    cluster_dns: bool = False
    image: Image | None = None
    addresses: dict[str, str] = {}
    mounts: dict[str, str] = {}


class Swap(Struct):
    ours: str | int | None
    theirs: str | int | None


class Displaced(Struct):
    flags: dict[str, Swap] = {}
    fields: dict[str, Swap] = {}
    added_mounts: tuple[str, ...] = ()
    removed_mounts: tuple[dict[str, Any], ...] = ()
    removed_volumes: tuple[dict[str, Any], ...] = ()


class Original(Struct):
    content: Content
    patched_digest: str


class BaseFiles(Struct):
    config: str | None
    policy: str | None
    is_unwired: bool
    is_in_settings: bool = False


class Adoption(Struct):
    files: BaseFiles
    digest: str
    stub: str
    order: tuple[str, ...]


class RecordedBinary(Struct):
    path: str
    digest: str


class State(Struct):
    patches: tuple[Patch, ...]
    needs: LaunchRequirements | None
    distro: str | None
    method: str | None
    version: Version | None
    displaced: Displaced
    originals: dict[str, Original]
    created_dirs: tuple[str, ...]
    agent_input: str | None
    held: tuple[str, ...]
    base: BaseFiles | None = None
    adoption: Adoption | None = None
    scheduler: RecordedBinary | None = None


class Edit(Struct):
    path: str
    kind: Literal["config", "manifest", "unit", "settings"]
    before: Content | None
    after: Content | None
    bridge: Content | None = None
    interim: tuple[str, ...] = ()


class Supervision(Struct):
    by: Literal["kubelet", "systemd", "openrc"]
    target: str
    logs: str
    pod_dirs: str
    runtime_endpoint: str | None
    version: Version | None
    standby: tuple[str, ...] = ()
    max_pods: int | None = None
    is_scheduler: bool = False


class Checkpoint(Struct):
    supervision: Supervision
    endpoint: str
    user: int
    referrers: tuple[str, ...]


class Revision(Struct):
    number: int
    time: str
    command: str
    outcome: Literal["pending", "kept", "rolled-back", "interrupted"]
    state: State
    edits: tuple[Edit, ...]
    restart: bool
    input: str = ""
    verified: bool = False
    failure: str = ""
    instance: str = ""
    checkpoint: Checkpoint | None = None
    proofs: tuple[str, ...] = ()
