"""Reading the manifests of a new workload, which no API server has checked yet."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import msgspec
from lightkube.codecs import resource_registry
from lightkube.core.exceptions import LoadResourceError
from lightkube.models.core_v1 import Container, PodSpec, ResourceRequirements

from schedpatch.config.documents import choose_from, closest, dig, quote
from schedpatch.config.documents.report import MAX_PER_CODE
from schedpatch.config.scoring import NATIVE_RESOURCES
from schedpatch.model import Finding, Refused, refusal
from schedpatch.simulator.snapshot import files
from schedpatch.simulator.snapshot.objects import Objects, describe
from schedpatch.simulator.snapshot.shapes import CONTROLLERS, WORKLOAD_KINDS

Model = type[msgspec.Struct]
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
# The models have these as plain text, and the scheduler would pass over a misspelt one.
_CHOICES = {
    ("Toleration", "operator"): ("Equal", "Exists", "Gt", "Lt"),
    ("Toleration", "effect"): ("NoSchedule", "PreferNoSchedule", "NoExecute"),
    ("TopologySpreadConstraint", "whenUnsatisfiable"): ("DoNotSchedule", "ScheduleAnyway"),
    ("LabelSelectorRequirement", "operator"): _OPERATORS,
    ("NodeSelectorRequirement", "operator"): (*_OPERATORS, "Gt", "Lt"),
}
_BEAR_ON_PODS = ("CronJob", "ResourceQuota")
"""The built-in kinds that make or limit pods, and are not simulated."""
_MAKES_PODS = re.compile(rb'"(containers|replicas|\w+Replica\w*|scaleTargetRef|updatePolicy|podTemplate)"')


class Manifests(Objects):
    def __init__(self) -> None:
        super().__init__("", WORKLOAD_KINDS)
        self.left_out: list[str] = []
        """The objects that would make, scale or limit pods."""
        self._seen: set[str] = set()
        self.custom: list[str] = []
        """The other custom resources, of which only their operators know what they do."""

    def _inspect(self, kind: str, api_version: str, raw: bytes | msgspec.Raw, *, is_read: bool) -> None:
        group = api_version.rpartition("/")[0]
        if kind in CONTROLLERS and api_version and "." not in group:
            served = f"{CONTROLLERS[kind].group}/v1".lstrip("/")
            if api_version != served:
                message = (
                    f"{describe(kind, raw)} has the apiVersion {quote(api_version)}, which is not served"
                )
                raise refusal("bad-objects", message, where=self.source, remedy=f"Use {served}.")
        model = _model(
            api_version or (f"{WORKLOAD_KINDS[kind].group}/v1".lstrip("/") if is_read else ""), kind
        )
        if is_read and model:
            self._refuse_unknown_fields(describe(kind, raw), item := msgspec.json.decode(raw), model)
            name, namespace = (dig(item, "metadata", key) for key in ("name", "namespace"))
            identity = f"{kind} {namespace or 'default'}/{name}"
            if name and identity in self._seen:
                self.findings.append(
                    Finding(
                        "warning",
                        "duplicate",
                        f"the {identity} is given twice, and the last counts",
                        self.source,
                    )
                )
            self._seen.add(identity)
        elif kind in _BEAR_ON_PODS or not (is_read or model or _MAKES_PODS.search(raw) is None):
            replicas = dig(msgspec.json.decode(raw), "spec", "replicas")
            self.left_out.append(
                describe(kind, raw) + (f" (replicas: {replicas:,})" if type(replicas) is int else "")
            )
        elif not (is_read or model):
            self.custom.append(kind)

    def _refuse_unknown_fields(self, subject: str, item: Any, model: Model) -> None:
        found = [
            Finding(
                "error",
                "unknown-field",
                f"{subject} has {problem}",
                self.source,
                remedy,
            )
            for problem, remedy in _unknown_fields(item, model, "")
        ]
        if found:
            raise Refused(*found[:MAX_PER_CODE])


def read(paths: Sequence[str]) -> Manifests:
    """Read the files and folders as if they were one file."""
    manifests, names = Manifests(), []
    for path in paths:
        files.read_into(manifests, path)
        names.append(manifests.source)
    manifests.source = ", ".join(names)
    return manifests


def _model(api_version: str, kind: str) -> Model | None:
    with contextlib.suppress(LoadResourceError):
        if re.fullmatch(r"([a-z0-9.]+/)?v\w+", api_version):
            return _model_in(resource_registry.load(api_version, kind))
    return None


def _model_in(hint: Any) -> Model | None:
    if isinstance(hint, type) and not get_args(hint):
        return hint if issubclass(hint, msgspec.Struct) else None
    return next(filter(None, map(_model_in, get_args(hint))), None)


@functools.cache
def _fields(model: Model) -> dict[str, Model | None]:
    """Return a model's fields by their names in JSON, each with the model of its value or of its items."""
    return {each.encode_name: _model_in(each.type) for each in msgspec.structs.fields(model)}


def _unknown_fields(value: Any, model: Model, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown_fields(item, model, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key}".lstrip(".")
            if key not in _fields(model):
                yield f"the unknown field {quote(inner)}", _remedy(key, model)
            elif item and item not in (choices := _CHOICES.get((model.__name__, key), (item,))):
                yield f"{quote(item)} for {inner}", choose_from(str(item), choices)
            elif model is ResourceRequirements and isinstance(item, dict):
                wrong = (
                    name
                    for name in item
                    if name not in NATIVE_RESOURCES and not re.search("/|^hugepages-", name)
                )
                yield from (
                    (f"the unknown resource {quote(f'{inner}.{name}')}", choose_from(name, NATIVE_RESOURCES))
                    for name in wrong
                )
            elif nested := _fields(model)[key]:
                yield from _unknown_fields(item, nested, inner)


def _remedy(key: str, model: Model) -> str:
    for owner, other in (("the pod's spec", PodSpec), ("a container", Container)):
        if key in _fields(other):
            return f"Check the indentation: it belongs in {owner}."
    meant = closest(key, _fields(model))
    return f"Did you mean {meant}?" if meant else "Remove it: kubectl would refuse it too."
