"""The one renderer for platforms whose scheduler schedpatch does not edit. `others.py` describes each."""

import json
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from schedpatch.config import documents
from schedpatch.config.compose import compose
from schedpatch.config.tables.schema import TYPE_META
from schedpatch.model import Finding, KubeVersion, Patch, Rendering, Target
from schedpatch.wiring import formats
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS

Object = dict[str, Any]


@dataclass(frozen=True)
class Parts:
    """What a platform's form is made from."""

    version: KubeVersion
    config: Object
    flags: dict[str, str]
    """With `config`, where the platform takes a file."""
    mounts: dict[str, str]
    """The node's path for each path that the scheduler must see."""
    image: str | None

    @property
    def text(self) -> str:
        return documents.dump(self.config)


@dataclass(frozen=True)
class Platform:
    title: str
    how: str
    """What to do with the output. It becomes the opening comment."""
    form: Callable[[Parts], Sequence[Object]]
    """Returns the documents to print."""
    file: str | None = None
    """Where the config is to be saved, unless the platform writes it."""
    kubeconfig: str | None = None
    own_flags: tuple[tuple[str, str], ...] = ()
    """The platform's flags that a config must repeat, or that beat it."""
    since: int = 19
    takes: tuple[str, ...] = ()
    """What it has a place for besides the config: flags, files, mounts or image."""
    objections: Callable[[Parts], Iterator[str]] = lambda parts: iter(())
    """Yields whatever else it cannot express."""
    instead: str = "Leave that out."
    is_json: bool = False

    def target(self, version: KubeVersion) -> Target:
        folder = posixpath.dirname(self.file or "/etc/kubernetes/")
        return Target(version, folder, self.kubeconfig, dict(self.own_flags))

    def __call__(self, target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
        if target.version.minor < self.since:
            message = f"{self.title} takes this from Kubernetes 1.{self.since} on"
            raise formats.unsupported(message, "Give the cluster's version, after upgrading it if need be.")
        rendering = compose(target, target.base, patches)
        needs, config = rendering.needs, formats.config_of(rendering, self.title)
        flags = {name: value for name, value in formats.flags_of(rendering).items() if name not in PATH_FLAGS}
        if config.get("leaderElection") == {"leaderElect": True}:  # The default.
            del config["leaderElection"]
        mounts = {**{path: path for path in needs.files}, **needs.mounts}
        parts = Parts(target.version, config, flags, mounts, needs.image.ref if needs.image else None)
        if lacking := [*self._lacks(parts, rendering), *self.objections(parts)]:
            raise formats.unsupported(f"{self.title} cannot express {', or '.join(lacking)}", self.instead)
        printed = self.form(replace(parts, flags={"config": self.file, **flags}) if self.file else parts)
        how = self.how.format(
            file=self.file, flags="\n".join(f"--{name}={value}" for name, value in flags.items())
        )
        if self.is_json:  # It has no comments.
            note = Finding("note", "also-needed", how)
            return json.dumps(printed[0]) + "\n", replace(rendering, findings=(*rendering.findings, note))
        comment = "".join(f"# {line}".rstrip() + "\n" for line in how.strip().splitlines())
        return comment + "---\n".join(map(documents.dump, printed)), rendering

    def _lacks(self, parts: Parts, rendering: Rendering) -> Iterator[str]:
        if "flags" not in self.takes:
            yield from (f"the flag --{name}" for name in parts.flags)
        for path, source in parts.mounts.items():
            if not ("mounts" in self.takes or ("files" in self.takes and path == source)):
                yield f"a mount for {path} (inline certificates as caData, certData and keyData)"
        image = rendering.needs.image
        if image and not ("image" in self.takes and image.binary is None):
            yield f"the scheduler image {image.ref}"
        if rendering.needs.cluster_dns:
            yield "cluster DNS for an extender's Service name (give its cluster IP)"


def without_header(config: Object) -> Object:
    return {key: value for key, value in config.items() if key not in TYPE_META}
