"""The API calls that a node makes.

It writes only its Lease, its report, record and heartbeat, the status of SchedulerPatches, Events,
the canary, schedpatch's own pods, and the schedulers' lease when its holder is dead.
"""

import functools
import socket
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from itertools import islice
from typing import Any

import httpx2
import msgspec
from lightkube.config.client_adapter import BearerAuth
from lightkube.models import authorization_v1 as authorization
from lightkube.models.coordination_v1 import LeaseSpec
from lightkube.models.core_v1 import EventSource, ObjectReference
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources import core_v1
from lightkube.resources.authorization_v1 import SelfSubjectAccessReview, SelfSubjectRulesReview
from lightkube.resources.batch_v1 import Job
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import ConfigMap, Event, Node, Service

from schedpatch.cluster import nesting
from schedpatch.cluster.credentials import Credentials
from schedpatch.cluster.members import Report
from schedpatch.cluster.pods import UNBOUND, Pod, PodEvent
from schedpatch.cluster.resources import GROUP, KIND, VERSION, Resource, Status
from schedpatch.cluster.rollout import LEASE_SECONDS
from schedpatch.cluster.view import (
    CRD_NAME,
    HEARTBEATS,
    NAMESPACE,
    PAGE,
    RECORDS,
    REPORTS,
    RESOURCES_PATH,
    TIMEOUT,
    Crd,
    View,
    calling,
    pods_path,
    seconds_left,
)
from schedpatch.config.documents import dig
from schedpatch.host import http
from schedpatch.model import Rule

ROLLOUT_LEASE = "schedpatch-rollout"
SETTLED_INPUT = "_settled-input"
"""A key among the reports, which no node can have for its name."""
KINDS: dict[str, Any] = {"Job": Job, "Pod": core_v1.Pod}
PATHS = {"Job": f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs", "Pod": pods_path(NAMESPACE)}
WATCH_TIMEOUT = httpx2.Timeout(None, connect=TIMEOUT.connect)
KEEPALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
)
"""A watch can be idle for hours, so only TCP keepalives detect that its server is gone."""


class Api(View):
    def __init__(self, credentials: Credentials) -> None:
        with calling():
            tls = http.tls_context(credentials.ca, credentials.certificate)
        client = httpx2.Client(
            base_url=credentials.server,
            auth=BearerAuth(credentials.token) if credentials.token else None,
            timeout=TIMEOUT,
            trust_env=False,
            transport=http.Transport(verify=tls, socket_options=KEEPALIVE),
        )
        super().__init__(client)

    def service_address(self, name: str, namespace: str) -> str | None:
        found = self._find(Service, name, namespace)
        return (found.spec.clusterIP or "") if found and found.spec else None

    def granted(self) -> list[Rule]:
        """Return the rules that RBAC grants this client. The API server does not store the review."""
        review = SelfSubjectRulesReview(spec=authorization.SelfSubjectRulesReviewSpec(namespace="default"))
        with calling():
            status = self._client.create(review).status
        return [
            Rule(group, resource, tuple(rule.verbs))
            for rule in (status.resourceRules if status else None) or ()
            if not rule.resourceNames
            for group in rule.apiGroups or ()
            for resource in rule.resources or ()
        ]

    def may(self, rule: Rule, verb: str) -> bool:
        """Return whether any authorizer, not only RBAC, allows the verb."""
        resource, _, subresource = rule.resource.partition("/")
        wanted = authorization.ResourceAttributes(
            verb=verb, group=rule.group, resource=resource, subresource=subresource
        )
        spec = authorization.SelfSubjectAccessReviewSpec(resourceAttributes=wanted)
        with calling():
            status = self._client.create(SelfSubjectAccessReview(spec=spec)).status
        return bool(status and status.allowed)

    def serves(self, rule: Rule) -> bool:
        """Return whether the API server has the rule's CRD. Discovery needs no access to the resource."""
        with calling(403, 404):
            served = msgspec.json.decode(self._request("GET", f"/apis/{rule.group}/{rule.crd_version}"))
            return any(each.get("name") == rule.resource for each in served.get("resources") or ())
        return False

    def free_lease(self, name: str, namespace: str, holder: str) -> None:
        """Release the Lease if `holder` has it. The resourceVersion protects any later holder."""
        for _ in range(2):  # The holder's last renewal may still be on its way.
            lease = self._find(Lease, name, namespace)
            if not (lease and lease.spec and lease.spec.holderIdentity == holder):
                return
            lease.spec.holderIdentity, lease.spec.leaseDurationSeconds = "", 1
            with calling(409):
                self._client.replace(lease)
                return

    def nodes(self, limit: int | None) -> list[dict[str, Any]]:
        """List the nodes, without the bulky fields that do not affect whether a pod fits."""
        nodes = []
        with calling():
            for node in islice(self._client.list(Node, chunk_size=limit or PAGE), limit):
                nodes.append(data := node.to_dict())
                data["metadata"].pop("managedFields", None)
                data.get("status", {}).pop("images", None)
        return nodes

    def pods_on(self, node: str) -> list[dict[str, Any]]:
        """List the node's unfinished pods in every namespace."""
        with calling():
            pods = self._client.list(core_v1.Pod, namespace="*", fields={"spec.nodeName": node})
            finished = ("Succeeded", "Failed")
            return [pod.to_dict() for pod in pods if not (pod.status and pod.status.phase in finished)]

    def get(self, kind: str, name: str) -> dict[str, Any] | None:
        with calling(404):
            return dict(self._client.get(KINDS[kind], name).to_dict())
        return None

    def put(self, kind: str, manifest: dict[str, Any]) -> dict[str, Any]:
        """Create the object by server-side apply, which RBAC can limit to one name, unlike a POST."""
        with calling():
            made = self._client.apply(KINDS[kind].from_dict(manifest), field_manager="schedpatch")
            return dict(made.to_dict())

    def delete(self, kind: str, name: str, uid: str | None = None) -> None:
        """Delete at once. With a `uid`, another object that has taken the name is left alone."""
        self._delete(f"{PATHS[kind]}/{name}", uid)

    def delete_pod(self, pod: Pod) -> None:
        self._delete(f"{pods_path(pod.metadata.namespace)}/{pod.metadata.name}", pod.metadata.uid)

    def _delete(self, path: str, uid: str | None) -> None:
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background", "preconditions": {"uid": uid}}
        with calling(404, 409):
            self._request("DELETE", path, json=options)

    def creation_time(self, configmap: str, namespace: str) -> datetime | None:
        found = self._find(ConfigMap, configmap, namespace)
        return found.metadata.creationTimestamp if found and found.metadata else None

    def publish(self, node: str, report: Report) -> None:
        self._set_key(REPORTS, node, report.encode())

    def publish_record(self, node: str, record: str) -> None:
        """Publish the node's record if it has changed, and drop those of nodes that have left."""
        if (records := self.records()).get(node) == record:
            return
        if gone := records.keys() - {node, *(each.name for each in self.members())}:
            path, merge = (
                f"/api/v1/namespaces/{NAMESPACE}/configmaps/{RECORDS}",
                "application/merge-patch+json",
            )
            self._request("PATCH", path, json={"data": dict.fromkeys(gone)}, headers={"Content-Type": merge})
        self._set_key(RECORDS, node, record)

    def settled_input(self) -> str:
        """Return the digest of the last input that every agent had applied."""
        return self.reports().get(SETTLED_INPUT, "")

    def settle(self, input: str) -> None:
        self._set_key(REPORTS, SETTLED_INPUT, input)

    def heartbeat(self, node: str, *, alive: bool = True) -> dict[str, bool]:
        """Say that the node's agent runs or has stopped, and return what `agents` would."""
        return self._alive(
            self._set_key(HEARTBEATS, node, f"{self._transport.server_time():.0f}" if alive else "")
        )

    def _set_key(self, configmap: str, key: str, value: str) -> dict[str, str]:
        # Each key has its own field manager, so writes never conflict.
        entry = ConfigMap(metadata=_metadata(configmap), data={key: value})
        with calling():
            return self._client.apply(entry, field_manager=f"schedpatch-{key}"[:128], force=True).data or {}

    def set_status(self, resource: Resource, status: Status) -> bool:
        """Write the status. Return False if the resource has changed or gone, or predates a stricter CRD."""
        metadata = {"name": resource.name, "resourceVersion": resource.metadata.resource_version}
        body = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": metadata}
        with calling(404, 409, 422):
            path = f"{RESOURCES_PATH}/{resource.name}/status"
            self._request("PUT", path, json=body | {"status": msgspec.to_builtins(status)})
            return True
        return False

    def resource_changes(self) -> Iterator[None]:
        """Yield once the SchedulerPatch watch has started, then at each change. Wait for the CRD first."""
        for _ in self._watch(Crd, fields={"metadata.name": CRD_NAME}):
            with calling(404):
                conditions = dig(self._client.get(Crd, CRD_NAME), "status", "conditions") or ()
                if any((each["type"], each["status"]) == ("Established", "True") for each in conditions):
                    break
        with calling():
            listing = nesting.decode(self._request("GET", RESOURCES_PATH, params={"limit": 1}))
        yield None
        for _ in self._watch_lines(RESOURCES_PATH, resourceVersion=listing["metadata"]["resourceVersion"]):
            yield None

    def unbound_pod_changes(self) -> Iterator[tuple[Pod, bool]]:
        """Yield every pod that has no node, and then each change, with whether it is still unbound."""
        for line in self._watch_lines(pods_path(None), fieldSelector=UNBOUND):
            with calling():  # An ERROR event holds no pod, so it ends the watch here.
                event = msgspec.json.decode(line, type=PodEvent)
            yield event.object, event.type != "DELETED"

    def _watch_lines(self, path: str, **query: str) -> Iterator[bytes]:
        with (
            calling(),
            self._open("GET", path, params=query | {"watch": "1"}, timeout=WATCH_TIMEOUT) as response,
        ):
            rest = b""
            for chunk in response.iter_bytes():  # `iter_lines` would also split at U+0085 inside a string.
                *lines, rest = (rest + chunk).split(b"\n")
                yield from lines

    def service_changes(self) -> Iterator[tuple[tuple[str, str], str] | None]:
        """Yield None once the watch has started, then each changed Service's name, namespace and IP."""
        for each in self._watch(Service, namespace="*"):
            yield each and ((each.metadata.name, each.metadata.namespace), each.spec.clusterIP)

    def _watch(self, kind: Any, **selection: Any) -> Iterator[Any]:
        with calling():
            listing = self._client.list(kind, chunk_size=1, **selection)
            next(iter(listing), None)
            yield None
            for _, changed in self._client.watch(kind, resource_version=listing.resourceVersion, **selection):
                yield changed

    def emit(
        self, node: str, reason: str, message: str, *, warning: bool, about: Resource | None = None
    ) -> None:
        subject = ObjectReference(apiVersion="v1", kind="Node", name=node, uid=node)
        if about:
            version, uid = f"{GROUP}/{VERSION}", about.metadata.uid
            subject = ObjectReference(apiVersion=version, kind=KIND, name=about.name, uid=uid)
        now = datetime.now(timezone.utc).replace(microsecond=0)
        event = Event(
            metadata=ObjectMeta(generateName="schedpatch-", namespace="default"),
            involvedObject=subject,
            source=EventSource(component="schedpatch", host=node),
            type="Warning" if warning else "Normal",
            reason=reason,
            message=message[:1024],
            firstTimestamp=now,
            lastTimestamp=now,
            count=1,
        )
        with calling():
            self._client.create(event)

    def rollout_holder(self) -> str | None:
        return _rollout_holder(self._find(Lease, ROLLOUT_LEASE))

    def claim_rollout(self, node: str, seconds: int) -> str:
        """Take or renew the Lease if it is free, and return who holds it now."""
        lease = self._find(Lease, ROLLOUT_LEASE)
        if (holder := _rollout_holder(lease)) not in (None, node):
            return str(holder)
        # MicroTime has exactly six decimals, which a whole second would be written without.
        now = datetime.now(timezone.utc)
        now = now.replace(microsecond=now.microsecond or 1)
        spec = LeaseSpec(holderIdentity=node, leaseDurationSeconds=seconds, renewTime=now)
        with calling(409):  # The resourceVersion, or the name being taken, settles a race.
            send = self._client.replace if lease else self._client.create
            send(Lease(metadata=lease.metadata if lease else _metadata(ROLLOUT_LEASE), spec=spec))
            return node
        return "another node"

    def release_rollout(self, node: str) -> None:
        lease = self._find(Lease, ROLLOUT_LEASE)
        if lease and lease.spec and lease.spec.holderIdentity == node:
            with calling(409):
                self._client.replace(Lease(metadata=lease.metadata, spec=LeaseSpec()))


def _rollout_holder(lease: Lease | None) -> str | None:
    """Return who holds the Lease. As in client-go, it expires once it is seen to stay unchanged."""
    if not (lease and (spec := lease.spec) and spec.holderIdentity):
        return None
    waited = time.monotonic() - _first_seen(spec.holderIdentity, spec.renewTime)
    # The holder's clock may be wrong, so it only shortens a long Lease, and never below the usual length.
    is_stale = waited >= LEASE_SECONDS and seconds_left(spec) <= 0
    return None if is_stale or waited >= (spec.leaseDurationSeconds or 0) else spec.holderIdentity


@functools.lru_cache(maxsize=4)
def _first_seen(holder: str, renewed: datetime | None) -> float:
    return time.monotonic()


def _metadata(name: str) -> ObjectMeta:
    return ObjectMeta(name=name, namespace=NAMESPACE)
