"""List the cluster's SchedulerPatches, and parse each one's spec."""

import json
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

from schedpatch.cluster.connect import Api
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.members import Member
from schedpatch.cluster.resources import Resource
from schedpatch.cluster.rollout import Peer, peer_from_status
from schedpatch.config import resource as specs
from schedpatch.host import secrets
from schedpatch.model import Patch, Refused, digest, refusal
from schedpatch.operations.requests import digest_of
from schedpatch.operations.session import Session
from schedpatch.verify import election
from schedpatch.wiring.protocol import Wiring

PATCH_DIGEST = "patchDigest"


@dataclass(frozen=True)
class ParsedSpec:
    """A spec as a patch, or the reason that it is not one."""

    digest: str = ""
    spec: dict[str, Any] | None = None
    patch: Patch | None = None
    extenders: tuple[dict[str, Any], ...] = ()
    problem: Refused | None = None
    previewed: Patch | None = None
    """The patch of a preview. It has no `patch`, so what is in force stays."""

    @cached_property
    def publishable(self) -> dict[str, Any] | None:
        """The spec for `status.lastGood`. One that has a secret is named by its patch's digest."""
        has_secret = self.patch and secrets.mask_all(self.spec) != self.spec
        return {PATCH_DIGEST: digest_of([self.patch])} if self.patch and has_secret else self.spec


@dataclass(frozen=True)
class DesiredResource:
    resource: Resource
    parsed: ParsedSpec
    last_good: "DesiredResource | None" = None

    @property
    def name(self) -> str:
        """The name of the resource's patch."""
        return specs.patch_name(self.resource.name)

    @property
    def key(self) -> tuple[str, str]:
        return self.resource.metadata.uid, self.parsed.digest


@dataclass(frozen=True)
class Listing:
    node: str
    desired: list[DesiredResource] = field(default_factory=list)
    """The resources, oldest first."""
    members: list[Member] = field(default_factory=list)

    @property
    def me(self) -> Peer:
        return Peer(self.node, leads=any(each.leader and each.name == self.node for each in self.members))

    @property
    def fingerprint(self) -> object:
        """A value that changes when a spec or a node's readiness does."""
        specs = [(each.key, each.resource.metadata.generation) for each in self.desired]
        return specs, [(each.name, each.ready) for each in self.members if self.desired]

    def all_specs(self) -> list[DesiredResource]:
        """Return each resource with its current spec, and again with its last good one."""
        return [one for each in self.desired for one in (each, each.last_good) if one]

    def peers(self, desired: DesiredResource) -> list[Peer]:
        """Return the progress of each other agent with the resource's current spec."""
        others = (each for each in self.members if each.report and each.name != self.node)
        return [
            peer_from_status(each, desired.resource.entry(each.name), desired.parsed.digest)
            for each in others
        ]


class Lister:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._cache: dict[tuple[str, str], ParsedSpec] = {}
        """The last listing's parsed specs, by name and digest."""

    def list(self, wiring: Wiring, *, with_members: bool = False) -> Listing:
        """List and parse the resources, and if there are any, the nodes. Raises `ApiError`."""
        node = self._session.name_of(wiring.node)
        with self._session.api(wiring.node) as api:
            resources = api.resources()
            parse = partial(self._parse, cache(partial(_configmap, api)))
            desired = []
            for each in resources:
                current, spec = parse(each.name, each.spec or {}), each.status.last_good or {}
                if PATCH_DIGEST in spec:
                    good = (
                        current if current.publishable == spec else self._recorded(each, spec[PATCH_DIGEST])
                    )
                else:
                    good = parse(each.name, spec) if spec else None
                desired.append(DesiredResource(each, current, DesiredResource(each, good) if good else None))
            members = api.members(election.leading_host(wiring)) if desired or with_members else []
        listing = Listing(node, desired, members)
        self._cache = {(one.resource.name, one.parsed.digest): one.parsed for one in listing.all_specs()}
        return listing

    def _recorded(self, resource: Resource, wanted: str) -> ParsedSpec | None:
        """Find the resource's patch with this digest in the node's own history."""
        patches = (patch for revision in self._session.store.kept() for patch in revision.state.patches)
        named = (each for each in patches if each.name == specs.patch_name(resource.name))
        patch = next((each for each in named if digest_of([each]) == wanted), None)
        return ParsedSpec(wanted, None, patch, tuple(specs.extenders_of(patch))) if patch else None

    def _parse(self, configmap: specs.ReadConfigMap, name: str, spec: Any) -> ParsedSpec:
        try:
            spec = specs.inline_ca_bundle(name, spec, configmap)
            key = digest(json.dumps(spec, sort_keys=True).encode())[:16]
            if known := self._cache.get((name, key)):
                return known
            patch = specs.to_patch(name, spec)
            if spec.get("preview"):
                return ParsedSpec(key, extenders=tuple(specs.extenders_of(patch)), previewed=patch)
            return ParsedSpec(key, spec, patch, tuple(specs.extenders_of(patch)))
        except Refused as refused:
            return ParsedSpec(problem=refused.with_traceback(None))


def _configmap(api: Api, name: str, namespace: str) -> dict[str, str]:
    try:
        return api.configmap(name, namespace) or {}
    except ApiError as error:
        raise refusal(specs.CA_MISSING, f"cannot read the ConfigMap {namespace}/{name}: {error}") from None
