"""Pods that have no node yet, and what their status says of the scheduler."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from schedpatch.config.documents import dig
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import Finding

CANARY = "schedpatch-canary"
UNBOUND = "spec.nodeName=,status.phase=Pending"
"""The field selector for pods that have no node."""
STALLED_SECONDS = 20
"""How long the scheduler may decide nothing while a pod waits. A lost lease takes 17 s to pass on."""
_CLAIM_VOLUMES = frozenset({"persistentVolumeClaim", "ephemeral"})
# The scheduler passes an extender's error on bare. Its own errors have these words.
_OWN_ERROR = re.compile(r"running [^:]*plugin|nodeinfo not found|in the cache|already assigned|be fulfilled")
_NO_NODE_FITS = re.compile(r"0/\d+ nodes are available: (.*?)\.(?: |$)")
_ADDED_AFFINITY = "scheduler-enforced node affinity"
_NODE_IS_CLOSED = re.compile(r"taint|were unschedulable|pod didn't tolerate")


class _Fields(Struct, frozen=True, rename="camel"):
    """Only these are parsed, since a busy cluster has many pods."""


class _Owner(_Fields, frozen=True):
    kind: str
    name: str


class _Metadata(_Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    creation_timestamp: datetime | None = None
    deletion_timestamp: str | None = None
    owner_references: tuple[_Owner, ...] = ()


class _Container(_Fields, frozen=True):
    image: str = ""
    resources: Mapping[str, Any] | None = None


class _Spec(_Fields, frozen=True):
    scheduler_name: str = DEFAULT_PROFILE
    node_name: str = ""
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    volumes: tuple[Mapping[str, Any], ...] = ()
    resource_claims: tuple[Any, ...] = ()
    affinity: Any = None


class _Condition(_Fields, frozen=True):
    type: str
    reason: str = ""
    message: str = ""


class _Status(_Fields, frozen=True):
    conditions: tuple[_Condition, ...] = ()


class Pod(_Fields, frozen=True):
    metadata: _Metadata = _Metadata()
    spec: _Spec = _Spec()
    status: _Status = _Status()

    def __str__(self) -> str:
        return f"{self.metadata.namespace}/{self.metadata.name}"

    @property
    def owner(self) -> str:
        """Its owner as `KIND/NAME`, or empty."""
        return next((f"{each.kind}/{each.name}" for each in self.metadata.owner_references), "")

    @property
    def daemon_node(self) -> str | None:
        """The node that a DaemonSet made it for."""
        required = dig(self.spec.affinity, "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
        terms = dig(required, "nodeSelectorTerms") or ()
        return next((field["values"][0] for term in terms for field in term.get("matchFields", ())), None)

    @property
    def resources(self) -> set[str]:
        containers = (*self.spec.containers, *self.spec.init_containers)
        amounts = (dig(each.resources, kind) or () for each in containers for kind in ("requests", "limits"))
        return {name for each in amounts for name in each}

    @property
    def decision(self) -> _Condition | None:
        """Why the scheduler last turned it down. None until the scheduler has tried it."""
        return next((each for each in self.status.conditions if each.type == "PodScheduled"), None)

    @property
    def message(self) -> str:
        return self.decision.message if self.decision else ""

    @property
    def may_wait_in_silence(self) -> bool:
        """Whether a working scheduler may hold it, with no status, for a volume or a device."""
        has_claims = self.spec.resource_claims or any(
            _CLAIM_VOLUMES & each.keys() for each in self.spec.volumes
        )
        return bool(has_claims) or any("/" in name for name in self.resources)

    @property
    def is_untried(self) -> bool:
        return not (self.decision or self.may_wait_in_silence)

    @property
    def is_failing(self) -> bool:
        """Whether the scheduler's config is at fault, as opposed to a cluster that has no room for it."""
        is_wanted = not self.metadata.deletion_timestamp and self.metadata.name != CANARY
        return is_wanted and (self.fails_on_extender or self.fails_on_profile)

    @property
    def fails_on_extender(self) -> bool:
        # Before 1.25, a failed filter call has the reason of a pod that does not fit.
        is_error = self.decision and (self.decision.reason == "SchedulerError" or "://" in self.message)
        return bool(is_error and not (_OWN_ERROR.search(self.message) or _NO_NODE_FITS.search(self.message)))

    @property
    def fails_on_profile(self) -> bool:
        """Whether its profile lacks a part of a plugin, or shuts it out of every node that is open to it."""
        summary = _NO_NODE_FITS.search(self.message)
        reasons = re.split(r", (?=\d)", summary[1]) if summary else ()
        others = [each for each in reasons if not _NODE_IS_CLOSED.search(each)]
        is_shut_out = others and all(_ADDED_AFFINITY in each for each in others)
        return bool(is_shut_out) or "from cycleState" in self.message


class PodList(_Fields, frozen=True):
    items: tuple[Pod, ...] = ()


class PodEvent(_Fields, frozen=True):
    type: str
    object: Pod


def describe_failure(pods: list[Pod]) -> str:
    others = f" and {len(pods) - 1:,} more" if len(pods) > 1 else ""
    return f"the pod {pods[0]}{others} cannot be placed: {pods[0].message[:500]}"


def stall(untried: Pod) -> Finding:
    message = f"the scheduler has stopped deciding, and has not tried the pod {untried}"
    return Finding("error", "scheduling-stalled", message)
