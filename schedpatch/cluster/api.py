"""Every API call that schedpatch makes. It writes only its Lease, its reports, Events, the canary,
and the schedulers' lease when its holder is dead.
"""

import contextlib
import ssl
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from itertools import islice
from typing import Any, TypeVar

import httpx2
import lightkube
import msgspec
from lightkube.config.models import Cluster, User
from lightkube.models import authorization_v1 as authorization
from lightkube.models.coordination_v1 import LeaseSpec
from lightkube.models.core_v1 import EventSource, ObjectReference
from lightkube.models.meta_v1 import ObjectMeta
from lightkube.operators import exists
from lightkube.resources.authorization_v1 import SelfSubjectAccessReview, SelfSubjectRulesReview
from lightkube.resources.batch_v1 import Job
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import ConfigMap, Event, Node, Pod, Service
from lightkube.types import CascadeType

from schedpatch.cluster.connect import Credentials
from schedpatch.cluster.members import ApiError, Member, Report, holder_host, node_of
from schedpatch.host import http
from schedpatch.model import Rule

Namespaced = TypeVar("Namespaced", ConfigMap, Lease, Pod, Service)
NAMESPACE = "kube-system"
REPORTS = "schedpatch-status"
ROLLOUT_LEASE = "schedpatch-rollout"
ROLE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
ETCD_LABEL = "node-role.kubernetes.io/etcd"
POD_LABELS = ("component", "k8s-app")
KINDS: dict[str, Any] = {"Job": Job, "Pod": Pod}
PAGE, FEW = 500, 10
ANSWER_SECONDS = 10
TIMEOUT = httpx2.Timeout(ANSWER_SECONDS, connect=3)
"""A server that is away is given up on soon. One that is only slow is not: the node would go alone."""


@contextlib.contextmanager
def _calling(*tolerated: int) -> Iterator[None]:
    """Turn the client's errors into ours; leave the block quietly on a tolerated status."""
    try:
        yield
    except lightkube.ApiError as error:
        if error.status.code not in tolerated:
            raise ApiError(error.status.message or str(error)) from error
    except (httpx2.HTTPError, http.Unreachable, ssl.SSLError, ValueError) as error:
        raise ApiError(f"the API server does not answer ({error})") from error


class _Page(msgspec.Struct):
    metadata: dict[str, Any]


class Api:
    def __init__(self, credentials: Credentials) -> None:
        config = lightkube.KubeConfig.from_one(
            cluster=Cluster(server=credentials.server, insecure=True),  # TLS is the transport's job.
            user=User(token=credentials.token),
            namespace=NAMESPACE,
        )
        self._credentials = credentials
        with _calling():
            transport = http.Transport(verify=credentials.tls())
        self._client = lightkube.Client(config, timeout=TIMEOUT, trust_env=False, transport=transport)

    def close(self) -> None:
        self._client.close()

    def configmap(self, name: str, namespace: str = NAMESPACE) -> dict[str, str] | None:
        return (found.data or {}) if (found := self._find(ConfigMap, name, namespace)) else None

    def service_address(self, name: str, namespace: str) -> str | None:
        found = self._find(Service, name, namespace)
        return (found.spec.clusterIP or "") if found and found.spec else None

    def granted(self) -> list[Rule]:
        """What RBAC lets this client do. A review is a question: the API server stores nothing."""
        review = SelfSubjectRulesReview(spec=authorization.SelfSubjectRulesReviewSpec(namespace="default"))
        with _calling():
            status = self._client.create(review).status
        return [
            Rule(group, resource, tuple(rule.verbs))
            for rule in (status.resourceRules if status else None) or ()
            if not rule.resourceNames
            for group in rule.apiGroups or ()
            for resource in rule.resources or ()
        ]

    def may(self, rule: Rule, verb: str) -> bool:
        """Asks every authoriser, not RBAC alone."""
        resource, _, subresource = rule.resource.partition("/")
        wanted = authorization.ResourceAttributes(
            verb=verb, group=rule.group, resource=resource, subresource=subresource
        )
        spec = authorization.SelfSubjectAccessReviewSpec(resourceAttributes=wanted)
        with _calling():
            status = self._client.create(SelfSubjectAccessReview(spec=spec)).status
        return bool(status and status.allowed)

    def serves(self, rule: Rule) -> bool:
        """By discovery, which needs no access to the resource, and which the client has no call for."""
        who = self._credentials
        with _calling():
            url = f"{who.server}/apis/{rule.group}/{rule.crd_version}"
            reply = http.request(url, timeout=ANSWER_SECONDS, tls=who.tls(), token=who.token)
        return any(each.get("name") == rule.resource for each in reply.json().get("resources") or ())

    def leading_host(self, lease: str = "kube-scheduler", namespace: str = NAMESPACE) -> str | None:
        """The host whose scheduler holds the Lease."""
        return holder_host(self.lease_holder(lease, namespace) or "") or None

    def lease_holder(self, name: str, namespace: str) -> str | None:
        with _calling(403, 404):  # Before 1.17 a scheduler may not read Leases.
            return self._holder(self._client.get(Lease, name, namespace=namespace))
        return None

    def free_lease(self, name: str, namespace: str, holder: str) -> None:
        """As its holder would have. The resourceVersion keeps this from touching any later holder's."""
        lease = self._find(Lease, name, namespace)
        if lease and lease.spec and lease.spec.holderIdentity == holder:
            lease.spec.holderIdentity, lease.spec.leaseDurationSeconds = "", 1
            with _calling(409):
                self._client.replace(lease)

    def nodes(self, most: int | None) -> list[dict[str, Any]]:
        """Without what is bulky and has no bearing on whether a pod fits."""
        nodes = []
        with _calling():
            for node in islice(self._client.list(Node, chunk_size=most or PAGE), most):
                nodes.append(data := node.to_dict())
                data["metadata"].pop("managedFields", None)
                data.get("status", {}).pop("images", None)
        return nodes

    def pages(self, path: str) -> Iterator[bytes]:
        """A list as the server sends it, for one too large to turn into models. Nothing if there is none."""
        who, query = self._credentials, {"limit": str(PAGE)}
        headers = {"Authorization": f"Bearer {who.token}"} if who.token else {}
        with (
            _calling(),
            httpx2.Client(
                transport=http.Transport(verify=who.tls()), timeout=TIMEOUT, trust_env=False
            ) as client,
        ):
            while (reply := client.get(who.server + path, params=query, headers=headers)).status_code != 404:
                if not reply.is_success:
                    raise ApiError(f"{path}: {reply.status_code} {reply.reason_phrase}")
                yield reply.content
                query["continue"] = msgspec.json.decode(reply.content, type=_Page).metadata.get(
                    "continue", ""
                )
                if not query["continue"]:
                    return

    def scheduling_failures(self) -> list[str]:
        """Why pods that still wait could not be placed, where an event blames a URL."""
        with _calling():
            events = self._client.list(
                Event, namespace="*", fields={"reason": "FailedScheduling"}, chunk_size=PAGE
            )
            blamed = [
                each.involvedObject for each in islice(events, 2 * PAGE) if "://" in (each.message or "")
            ]
        pods = (self._find(Pod, each.name or "", each.namespace or "") for each in blamed[-FEW:])
        conditions = (pod.status.conditions or () for pod in pods if pod and pod.status)
        return [
            each.message
            for listed in conditions
            for each in listed
            if each.type == "PodScheduled" and each.message
        ]

    def get(self, kind: str, name: str) -> dict[str, Any] | None:
        with _calling(404):
            found: dict[str, Any] = self._client.get(KINDS[kind], name).to_dict()
            return found
        return None

    def put(self, kind: str, manifest: dict[str, Any]) -> dict[str, Any]:
        """A server-side apply names its object, so RBAC can limit even its creation to that name."""
        with _calling():
            made: dict[str, Any] = self._client.apply(
                KINDS[kind].from_dict(manifest), field_manager="schedpatch"
            ).to_dict()
        return made

    def delete(self, kind: str, name: str) -> None:
        with _calling(404):
            self._client.delete(KINDS[kind], name, grace_period=0, cascade=CascadeType.BACKGROUND)

    def created(self, configmap: str, namespace: str) -> datetime | None:
        found = self._find(ConfigMap, configmap, namespace)
        return found.metadata.creationTimestamp if found and found.metadata else None

    def etcd_nodes_down(self) -> list[str]:
        """On k3s, a server that runs etcd alone has no other role."""
        with _calling():
            return [
                _name(node)
                for node in self._client.list(Node, labels={ETCD_LABEL: exists()})
                if not _is_ready(node)
            ]

    def members(self, leading_host: str | None = None) -> list[Member]:
        """Without `leading_host`, the leader is looked for under the lease's usual name."""
        reports = self.configmap(REPORTS) or {}
        leading_host = leading_host or self.leading_host() or ""
        with _calling():
            nodes = {
                _name(node): node
                for label in ROLE_LABELS
                for node in self._client.list(Node, labels={label: exists()})
            }
            pods = {
                pod.spec.nodeName: pod
                for label in POD_LABELS
                for pod in self._client.list(Pod, labels={label: "kube-scheduler"})
                if pod.spec and _name(pod) == f"kube-scheduler-{pod.spec.nodeName}"
            }
        leader = node_of(leading_host, {name: _host_names(node) for name, node in nodes.items()})
        return [
            Member(
                name=name,
                ready=_is_ready(node),
                leader=name == leader,
                report=Report.decode(reports.get(name, "")),
                pod_ready=_is_ready(pods[name]) if name in pods else None,
                pod_words=_words(pods[name]) if name in pods else (),
            )
            for name, node in sorted(nodes.items())
        ]

    def publish(self, node: str, report: Report) -> None:
        # Each node is the field manager of its own key, so reports never conflict.
        entry = ConfigMap(metadata=_named(REPORTS), data={node: report.encode()})
        with _calling():
            self._client.apply(entry, field_manager=f"schedpatch-{node}"[:128], force=True)

    def emit(self, node: str, reason: str, message: str, *, warning: bool) -> None:
        now = datetime.now(timezone.utc).replace(microsecond=0)
        event = Event(
            metadata=ObjectMeta(generateName="schedpatch-", namespace="default"),
            involvedObject=ObjectReference(apiVersion="v1", kind="Node", name=node, uid=node),
            source=EventSource(component="schedpatch", host=node),
            type="Warning" if warning else "Normal",
            reason=reason,
            message=message[:1024],
            firstTimestamp=now,
            lastTimestamp=now,
            count=1,
        )
        with _calling():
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
        spec = LeaseSpec(
            holderIdentity=node,
            leaseDurationSeconds=seconds,
            renewTime=now.replace(microsecond=now.microsecond or 1),
        )
        with _calling(409):  # The resourceVersion, or the name being taken, settles a race.
            send = self._client.replace if lease else self._client.create
            send(Lease(metadata=lease.metadata if lease else _named(ROLLOUT_LEASE), spec=spec))
            return node
        return "another node"

    def release_rollout(self, node: str) -> None:
        lease = self._find(Lease, ROLLOUT_LEASE)
        if lease and self._holder(lease) == node:
            with _calling(409):
                self._client.replace(Lease(metadata=lease.metadata, spec=LeaseSpec()))

    def _find(self, kind: type[Namespaced], name: str, namespace: str = NAMESPACE) -> Namespaced | None:
        with _calling(404):
            return self._client.get(kind, name, namespace=namespace)
        return None

    @staticmethod
    def _holder(lease: Lease | None) -> str | None:
        spec = lease.spec if lease else None
        if not (spec and spec.holderIdentity and spec.renewTime):
            return None
        expires = spec.renewTime + timedelta(seconds=spec.leaseDurationSeconds or 0)
        return spec.holderIdentity if expires > datetime.now(timezone.utc) else None


def _named(name: str) -> ObjectMeta:
    return ObjectMeta(name=name, namespace=NAMESPACE)


def _name(item: Node | Pod) -> str:
    return (item.metadata.name if item.metadata else None) or ""


def _is_ready(item: Node | Pod) -> bool:
    conditions = (item.status.conditions if item.status else None) or ()
    return any(each.type == "Ready" and each.status == "True" for each in conditions)


def _host_names(node: Node) -> set[str]:
    addresses = (node.status.addresses if node.status else None) or ()
    names = (_name(node), *(each.address for each in addresses if each.type in ("Hostname", "InternalDNS")))
    return {name.lower() for name in names}


def _words(pod: Pod) -> tuple[str, ...]:
    containers = pod.spec.containers if pod.spec else ()
    return tuple(word for each in containers for word in (*(each.command or ()), *(each.args or ())))
