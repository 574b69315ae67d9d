"""The API calls that a node makes. It writes only its Lease, its reports, the status of SchedulerPatches,
Events, the canary, and the schedulers' lease when its holder is dead.
"""

import socket
from collections.abc import Iterator
from datetime import datetime, timezone
from itertools import islice
from typing import Any

import httpx2
import lightkube
import msgspec
from lightkube.config.models import Cluster, User
from lightkube.models import authorization_v1 as authorization
from lightkube.models.coordination_v1 import LeaseSpec
from lightkube.models.core_v1 import EventSource, ObjectReference
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.resources.authorization_v1 import SelfSubjectAccessReview, SelfSubjectRulesReview
from lightkube.resources.batch_v1 import Job
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import ConfigMap, Event, Node, Pod, Service

from schedpatch.cluster.credentials import Credentials
from schedpatch.cluster.members import ApiError, Report
from schedpatch.cluster.resources import GROUP, KIND, VERSION, Resource, Status
from schedpatch.cluster.view import CRD_NAME, NAMESPACE, REPORTS, TIMEOUT, Crd, SchedulerPatch, View, calling
from schedpatch.config.documents import dig
from schedpatch.host import http
from schedpatch.model import Rule

ROLLOUT_LEASE = "schedpatch-rollout"
KINDS: dict[str, Any] = {"Job": Job, "Pod": Pod}
PATHS = {"Job": f"/apis/batch/v1/namespaces/{NAMESPACE}/jobs", "Pod": f"/api/v1/namespaces/{NAMESPACE}/pods"}
PAGE, MAX_PODS = 500, 10
KEEPALIVE = (
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
    (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30),
    (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 5),
)
"""A watch can be idle for hours, so only TCP keepalives detect that its server is gone."""


class _Page(msgspec.Struct):
    metadata: dict[str, Any]


class Api(View):
    def __init__(self, credentials: Credentials) -> None:
        config = lightkube.KubeConfig.from_one(
            cluster=Cluster(server=credentials.server, insecure=True),  # TLS is the transport's job.
            user=User(token=credentials.token),
            namespace=NAMESPACE,
        )
        with calling():
            tls = http.tls_context(credentials.ca, credentials.certificate)
        transport = http.Transport(verify=tls, socket_options=KEEPALIVE)
        super().__init__(lightkube.Client(config, timeout=TIMEOUT, trust_env=False, transport=transport))
        self._server = credentials.server
        headers = {"Authorization": f"Bearer {credentials.token}"} if credentials.token else {}
        # It shares the transport, so closing the other client closes this one too.
        self._http = httpx2.Client(headers=headers, timeout=TIMEOUT, trust_env=False, transport=transport)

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
        reply = self._request("GET", f"/apis/{rule.group}/{rule.crd_version}")
        return any(each.get("name") == rule.resource for each in reply.json().get("resources") or ())

    def _request(self, method: str, path: str, **options: Any) -> http.Reply:
        """Make a call that lightkube lacks."""
        with calling():
            response = self._http.request(method, self._server + path, **options)
        return http.Reply(response.status_code, response.content)

    def free_lease(self, name: str, namespace: str, holder: str) -> None:
        """Release the Lease if `holder` has it. The resourceVersion protects any later holder."""
        lease = self._find(Lease, name, namespace)
        if lease and lease.spec and lease.spec.holderIdentity == holder:
            lease.spec.holderIdentity, lease.spec.leaseDurationSeconds = "", 1
            with calling(409):
                self._client.replace(lease)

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
            pods = self._client.list(Pod, namespace="*", fields={"spec.nodeName": node})
            finished = ("Succeeded", "Failed")
            return [pod.to_dict() for pod in pods if not (pod.status and pod.status.phase in finished)]

    def pages(self, path: str) -> Iterator[bytes]:
        """Yield a list's pages unparsed, since it may be too large for models. A 404 yields nothing."""
        query = {"limit": str(PAGE)}
        while (reply := self._request("GET", path, params=query)).status != 404:
            if reply.status != 200:
                raise ApiError(f"{path}: {reply.status} {httpx2.codes.get_reason_phrase(reply.status)}")
            yield reply.body
            with calling():
                query["continue"] = msgspec.json.decode(reply.body, type=_Page).metadata.get("continue", "")
            if not query["continue"]:
                return

    def scheduling_failures(self) -> list[str]:
        """Return why pods are still unschedulable, for the latest whose events mention a URL."""
        selector: dict[str, Any] = {"reason": "FailedScheduling"}
        with calling():
            events = self._client.list(Event, namespace="*", fields=selector, chunk_size=PAGE)
            failed = [
                each.involvedObject for each in islice(events, 2 * PAGE) if "://" in (each.message or "")
            ]
        pods = (self._find(Pod, each.name or "", each.namespace or "") for each in failed[-MAX_PODS:])
        conditions = (each for pod in pods if pod and pod.status for each in pod.status.conditions or ())
        return [each.message for each in conditions if each.type == "PodScheduled" and each.message]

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
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background", "preconditions": {"uid": uid}}
        reply = self._request("DELETE", f"{PATHS[kind]}/{name}", json=options)
        if reply.status not in (200, 202, 404, 409):
            raise ApiError(reply.json().get("message") or f"deleting {name} was answered with {reply.status}")

    def creation_time(self, configmap: str, namespace: str) -> datetime | None:
        found = self._find(ConfigMap, configmap, namespace)
        return found.metadata.creationTimestamp if found and found.metadata else None

    def publish(self, node: str, report: Report) -> None:
        # Each node is the field manager of its own key, so reports never conflict.
        entry = ConfigMap(metadata=_metadata(REPORTS), data={node: report.encode()})
        with calling():
            self._client.apply(entry, field_manager=f"schedpatch-{node}"[:128], force=True)

    def set_status(self, resource: Resource, status: Status) -> bool:
        """Write the status. Return False if the resource has changed or gone since it was read."""
        metadata = {"name": resource.name, "resourceVersion": resource.metadata.resource_version}
        with calling(404, 409):
            self._client.replace(SchedulerPatch.Status(metadata=metadata, status=msgspec.to_builtins(status)))
            return True
        return False

    def resource_changes(self) -> Iterator[None]:
        """Yield once the SchedulerPatch watch has started, then at each change. Wait for the CRD first."""
        for _ in self._watch(Crd, fields={"metadata.name": CRD_NAME}):
            with calling(404):
                conditions = dig(self._client.get(Crd, CRD_NAME), "status", "conditions") or ()
                if any((each["type"], each["status"]) == ("Established", "True") for each in conditions):
                    break
        for _ in self._watch(SchedulerPatch):
            yield None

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
        return self._holder(self._find(Lease, ROLLOUT_LEASE))

    def claim_rollout(self, node: str, seconds: int) -> str:
        """Take or renew the Lease if it is free, and return who holds it now."""
        lease = self._find(Lease, ROLLOUT_LEASE)
        if (holder := self._holder(lease)) not in (None, node):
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
        if lease and self._holder(lease) == node:
            with calling(409):
                self._client.replace(Lease(metadata=lease.metadata, spec=LeaseSpec()))


def _metadata(name: str) -> ObjectMeta:
    return ObjectMeta(name=name, namespace=NAMESPACE)
