"""What the cluster's SchedulerPatches ask for."""

import json
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from schedpatch.cluster.connect import Api
from schedpatch.cluster.members import ApiError, Member
from schedpatch.cluster.resources import Resource
from schedpatch.cluster.rollout import Peer, peer_from_status
from schedpatch.config import resource as specs
from schedpatch.model import Patch, Refused, digest, refusal
from schedpatch.operations.session import Session
from schedpatch.verify import election
from schedpatch.wiring.protocol import Wiring


@dataclass(frozen=True)
class ParsedSpec:
    """What one spec comes to: a patch, or the problem with it."""

    digest: str = ""
    spec: dict[str, Any] | None = None
    patch: Patch | None = None
    extenders: tuple[dict[str, Any], ...] = ()
    problem: Refused | None = None


@dataclass(frozen=True)
class DesiredResource:
    resource: Resource
    form: ParsedSpec
    last_good: "DesiredResource | None" = None

    @property
    def name(self) -> str:
        """Its patch's."""
        return specs.patch_name(self.resource.name)

    @property
    def key(self) -> tuple[str, str]:
        return self.resource.metadata.uid, self.form.digest


@dataclass(frozen=True)
class Listing:
    node: str
    asked: list[DesiredResource] = field(default_factory=list)
    """Oldest first."""
    members: list[Member] = field(default_factory=list)

    @property
    def me(self) -> Peer:
        return Peer(self.node, leads=any(each.leader and each.name == self.node for each in self.members))

    @property
    def fingerprint(self) -> object:
        """A value that changes when a spec or a node's readiness does."""
        specs = [(each.key, each.resource.metadata.generation) for each in self.asked]
        return specs, [(each.name, each.ready) for each in self.members]

    def peers(self, asked: DesiredResource) -> list[Peer]:
        """Return how far each other agent that is up has got with the resource's present spec."""
        names = (each.name for each in self.members if each.ready and each.report and each.name != self.node)
        return [peer_from_status(name, asked.resource.entry(name), asked.form.digest) for name in names]


class Lister:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._forms: dict[tuple[str, str], ParsedSpec] = {}
        """Those of the last listing, by name and digest."""

    def list(self, wiring: Wiring) -> Listing:
        """Raises `ApiError`."""
        node = self._session.name_of(wiring.node)
        with self._session.api(wiring.node) as api:
            resources = api.resources()
            form = partial(self._form, cache(partial(_configmap, api)))
            asked = []
            for each in resources:
                good = each.status.last_good
                last_good = DesiredResource(each, form(each.name, good)) if good else None
                asked.append(DesiredResource(each, form(each.name, each.spec or {}), last_good))
            members = api.members(election.leading_host(wiring)) if asked else []
        both = (one for each in asked for one in (each, each.last_good) if one)
        self._forms = {(each.resource.name, each.form.digest): each.form for each in both}
        return Listing(node, asked, members)

    def _form(self, configmap: specs.ReadConfigMap, name: str, spec: Any) -> ParsedSpec:
        try:
            spec = specs.inline_ca_bundle(name, spec, configmap)
            key = digest(json.dumps(spec, sort_keys=True).encode())[:16]
            if known := self._forms.get((name, key)):
                return known
            patch = specs.to_patch(name, spec)
            return ParsedSpec(key, spec, patch, tuple(specs.extenders_of(patch)))
        except Refused as refused:
            return ParsedSpec(problem=refused.with_traceback(None))
        except RecursionError:
            return ParsedSpec(
                problem=refusal("too-deep", "is nested too deeply", where=f"SchedulerPatch {name}")
            )


def _configmap(api: Api, name: str, namespace: str) -> dict[str, str]:
    try:
        return api.configmap(name, namespace) or {}
    except ApiError as error:
        raise refusal(specs.CA_MISSING, f"cannot read the ConfigMap {namespace}/{name}: {error}") from None
