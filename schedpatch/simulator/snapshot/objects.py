"""Validating Kubernetes objects and lists from JSON, and indexing them by resource and key."""

import re
import unicodedata
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from schedpatch.config.documents import dig, quote
from schedpatch.model import Finding, Refused, refusal
from schedpatch.simulator import resources
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.snapshot.shapes import Controller, Kind, OldController, Quantities, decoded

MAX_COUNTS = {"nodes": 10_000, "pods": 300_000}
"""Twice what Kubernetes supports."""
NAMESPACE_LABEL = "kubernetes.io/metadata.name"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]*")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Header(msgspec.Struct, rename="camel"):
    api_version: str = ""
    kind: str = ""
    items: msgspec.Raw = msgspec.Raw(b"null")


class Objects:
    def __init__(self, source: str, kinds: Mapping[str, Kind]) -> None:
        self.source, self._kinds = source, kinds
        self._by_normalized_name = {_normalized(name): name for name in kinds}
        self.by_resource: dict[str, dict[str, Object]] = defaultdict(dict)
        self.findings: list[Finding] = []

    def __getitem__(self, resource: str) -> dict[str, Object]:
        return self.by_resource[resource]

    def add(self, document: bytes | msgspec.Raw) -> None:
        """Add a JSON object or list. Raises `Refused`, or `msgspec.DecodeError` if it is not JSON."""
        try:
            found = list(self._flattened(document, _Header()))
        except msgspec.ValidationError as error:
            raise malformed(f"does not hold Kubernetes objects ({error})", self.source) from None
        for resource, count in Counter(kind.resource for _, kind, _ in found).items():
            check_count(resource, count, self.source)
        for name, kind, raw in found:
            try:
                item = _validated(decoded(raw, kind.shape), kind, len(self[kind.resource]))
            except ValueError as error:
                raise malformed(f"{describe(name, raw)} is not valid: {error}", self.source) from None
            self[kind.resource][key_of(item)] = item
            check_count(kind.resource, len(self[kind.resource]), self.source)

    def _flattened(self, raw: bytes | msgspec.Raw, parent: _Header) -> Iterator[tuple[str, Kind, Any]]:
        header = msgspec.json.decode(raw, type=_Header | list[msgspec.Raw])
        if isinstance(header, list):
            for item in header:
                yield from self._flattened(item, parent)
            return
        # The items of a typed list, such as a NodeList, do not say what they are.
        name = header.kind or parent.kind.removesuffix("List")
        api_version = header.api_version or (parent.api_version if parent.kind != "List" else "")
        kind = self._kinds.get(name)
        if not name:
            raise malformed("holds an object with no kind; it may have been cut short", self.source)
        if name.endswith("List"):
            for item in msgspec.json.decode(header.items, type=list[msgspec.Raw] | None) or ():
                yield from self._flattened(item, header)
        elif kind and (not api_version or api_version.rpartition("/")[0] == kind.group):
            self._inspect(name, api_version, raw, is_read=True)
            yield name, kind, raw
        elif not kind and (meant := self._by_normalized_name.get(_normalized(name))):
            raise malformed(f"has the kind {quote(name)}, which must be written {meant}", self.source)
        else:
            self._inspect(name, api_version, raw, is_read=False)

    def _inspect(self, kind: str, api_version: str, raw: bytes | msgspec.Raw, *, is_read: bool) -> None:
        """Look at an object before it is decoded or passed over. A cluster's own objects need no check."""


def malformed(message: str, where: str) -> Refused:
    remedy = "Give Kubernetes objects as `kubectl get -o json` or `-o yaml` prints them."
    return refusal("bad-objects", message, where=where, remedy=remedy)


def check_count(resource: str, count: int, where: str) -> None:
    if count > MAX_COUNTS.get(resource, count):
        message = f"has more than {MAX_COUNTS[resource]:,} {resource}, the most that can be simulated"
        raise refusal("too-large", message, where=where, remedy="Simulate a part, such as one node pool.")


def set_uid_and_version(metadata: Object, resource: str) -> None:
    """Give an object a uid and a numeric resourceVersion, which the scheduler's caches need."""
    metadata["resourceVersion"] = "1"
    if not metadata.get("uid"):
        metadata["uid"] = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{resource}/{key_of({'metadata': metadata})}"))


def _normalized(kind: str) -> str:
    return re.sub("[^a-z0-9]", "", unicodedata.normalize("NFKC", kind).lower())


def _validated(item: Object, kind: Kind, index: int) -> Object:
    metadata = item["metadata"]
    if "name" not in metadata:
        if "generateName" not in metadata:
            raise ValueError("it has no name")
        metadata["name"] = f"{metadata['generateName']}{index}"
    namespace = metadata.pop("namespace", "") or "default"
    metadata |= {"namespace": namespace} if kind.namespaced else {}
    for name in (metadata["name"], namespace):
        if not _NAME.fullmatch(name):
            raise ValueError(f"{quote(name)} is not a Kubernetes name")
    metadata.get("annotations", {}).pop(_LAST_APPLIED, None)
    set_uid_and_version(metadata, kind.resource)
    _set_defaults(item, kind.resource)
    for quantities in _quantities_in(item, kind):
        for value in quantities.values():
            resources.quantity(value)
    return item


def _set_defaults(item: Object, resource: str) -> None:
    """Add what the API server would have, which a file that was written by hand lacks."""
    if resource == "nodes":
        status = item.setdefault("status", {})
        status.setdefault("allocatable", status.get("capacity", {}))
    elif resource == "namespaces":
        item["metadata"].setdefault("labels", {})[NAMESPACE_LABEL] = item["metadata"]["name"]
    elif resource == "storageclasses":
        item.setdefault("volumeBindingMode", "Immediate")
    elif resource == "persistentvolumes":
        item["spec"].setdefault("volumeMode", "Filesystem")
        item.setdefault("status", {}).setdefault("phase", "Available")


def _quantities_in(item: Object, kind: Kind) -> Iterator[Object]:
    spec = item.get("spec", {})
    if kind.resource == "nodes":
        yield item["status"]["allocatable"]
    elif kind.resource == "limitranges":
        for limit in spec.get("limits", ()):
            yield from (limit.get(key, {}) for key in ("default", "defaultRequest", "max", "min"))
    elif kind.resource == "persistentvolumes":
        yield msgspec.convert(spec.get("capacity", {}), Quantities)
    elif kind.resource == "persistentvolumeclaims":
        yield from spec.get("resources", {}).values()
    elif kind.resource == "runtimeclasses":
        yield item.get("overhead", {}).get("podFixed", {})
    elif kind.resource == "pods" or (
        kind.shape in (Controller, OldController) and (spec := spec["template"]["spec"])
    ):
        yield spec.get("overhead", {})
        for claim in item["spec"].get("volumeClaimTemplates", ()):
            yield from claim["spec"].get("resources", {}).values()
        for container_or_spec in (spec, *spec["containers"], *spec.get("initContainers", ())):
            yield from container_or_spec.get("resources", {}).values()


def describe(kind: str, raw: bytes | msgspec.Raw) -> str:
    name = dig(msgspec.json.decode(raw), "metadata", "name")
    return f"the {kind} {quote(name)}" if isinstance(name, str) else f"a {kind}"
