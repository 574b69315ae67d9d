"""The API calls that work from any machine with a kubeconfig. All but `bind` only read."""

import contextlib
import math
import ssl
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import httpx2
import lightkube
import msgspec
from lightkube.config.models import Cluster, User
from lightkube.generic_resource import create_global_resource
from lightkube.models.coordination_v1 import LeaseSpec
from lightkube.models.core_v1 import ContainerState
from lightkube.operators import exists
from lightkube.resources import core_v1
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import ConfigMap, Node, Service

from schedpatch.cluster import nesting
from schedpatch.cluster.errors import ApiAbsent, ApiError
from schedpatch.cluster.members import (
    HEARTBEAT_SECONDS,
    MISSED_HEARTBEATS,
    Member,
    Report,
    holder_host,
    node_of,
)
from schedpatch.cluster.pods import UNBOUND, Pod, PodList
from schedpatch.cluster.resources import GROUP, PLURAL, VERSION, Resource
from schedpatch.cluster.transport import SLOW, RetryingTransport
from schedpatch.host import http

Namespaced = TypeVar("Namespaced", ConfigMap, Lease, Service)
NAMESPACE = "kube-system"
REPORTS, HEARTBEATS, RECORDS = "schedpatch-status", "schedpatch-agents", "schedpatch-revisions"
RESOURCES_PATH = f"/apis/{GROUP}/{VERSION}/{PLURAL}"
PAGE = 500
ROLE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
POD_LABELS = ("component", "k8s-app")
ETCD_LABEL = "node-role.kubernetes.io/etcd"
TIMEOUT = httpx2.Timeout(10, connect=3)
STARTUP_SECONDS = 60
"""How long a sound scheduler's pod may be unready. Its startup probe first runs after 10 to 20 s."""

Crd: Any = create_global_resource(
    "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions"
)
CRD_NAME = f"{PLURAL}.{GROUP}"


@contextlib.contextmanager
def calling(*tolerated: int) -> Iterator[None]:
    """Turn the client's errors into `ApiError`, or leave the block quietly on a tolerated status."""
    try:
        yield
    except ApiError as error:
        if error.status not in tolerated:
            raise
    except httpx2.HTTPStatusError as error:
        status = error.status.code if isinstance(error, lightkube.ApiError) else error.response.status_code
        if status not in tolerated:
            raise ApiError(str(error), status) from error
    except SLOW as error:
        raise ApiError(f"the API server does not answer in time ({error})") from error
    except (httpx2.HTTPError, http.Unreachable, ssl.SSLError) as error:
        raise ApiAbsent(f"the API server does not answer ({error})") from error
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise ApiError(f"the API server's answer cannot be read ({error})") from error


def pods_path(namespace: str | None) -> str:
    return f"/api/v1/namespaces/{namespace}/pods" if namespace else "/api/v1/pods"


class _Page(msgspec.Struct):
    metadata: dict[str, Any]
    items: list[msgspec.Raw] | None = None


class View:
    def __init__(self, client: httpx2.Client, namespace: str = "default") -> None:
        """`client` has the server's address, and the credentials for it. `namespace` is the user's."""
        self._transport, self.namespace = RetryingTransport(client), namespace
        server = Cluster(server=str(client.base_url), insecure=True)  # TLS is that client's job.
        config = lightkube.KubeConfig.from_one(cluster=server, user=User(), namespace=NAMESPACE)
        self._client = lightkube.Client(config, timeout=TIMEOUT, trust_env=False, transport=self._transport)

    def close(self) -> None:
        self._client.close()

    def resources(self) -> list[Resource]:
        """List the SchedulerPatches, oldest first. The list is empty on a 404 only if there is no CRD."""
        with calling(404):
            items = nesting.decode(self._request("GET", RESOURCES_PATH))["items"]
            live = (
                each
                for each in msgspec.convert(items, list[Resource])
                if not each.metadata.deletion_timestamp
            )
            return sorted(live, key=lambda each: (each.metadata.creation_timestamp, each.name))
        if self.has_crd():  # An API server that is starting may not serve them yet.
            raise ApiError(f"{CRD_NAME} is installed, but not served")
        return []

    def has_crd(self) -> bool:
        with calling(404):
            return bool(self._client.get(Crd, CRD_NAME))
        return False

    def configmap(self, name: str, namespace: str = NAMESPACE) -> dict[str, str] | None:
        return (found.data or {}) if (found := self._find(ConfigMap, name, namespace)) else None

    def leading_host(self, lease: str = "kube-scheduler", namespace: str = NAMESPACE) -> str | None:
        """Return the host whose scheduler holds the Lease."""
        return holder_host(self.lease_holder(lease, namespace) or "") or None

    def lease_holder(self, name: str, namespace: str) -> str | None:
        with calling(403, 404):  # Before 1.17 a scheduler may not read Leases.
            spec = self._client.get(Lease, name, namespace=namespace).spec
            return spec.holderIdentity or None if spec and seconds_left(spec) > 0 else None
        return None

    def reports(self) -> dict[str, str]:
        return self.configmap(REPORTS) or {}

    def records(self) -> dict[str, str]:
        """Return each node's published config and revisions, still encoded."""
        return self.configmap(RECORDS) or {}

    def server_time(self) -> float:
        return self._transport.server_time()

    def agents(self) -> dict[str, bool]:
        """Return whether the agent is alive, for each node that has had one."""
        with calling(403):
            return self._alive(self.configmap(HEARTBEATS) or {})
        return {}

    def _alive(self, heartbeats: Mapping[str, str]) -> dict[str, bool]:
        oldest = self.server_time() - MISSED_HEARTBEATS * HEARTBEAT_SECONDS
        return {node: beat.isdecimal() and int(beat) > oldest for node, beat in heartbeats.items()}

    def members(self, leading_host: str | None = None) -> list[Member]:
        """List the control-plane nodes. `leading_host` defaults to the kube-scheduler Lease's holder."""
        reports, agents = self.reports(), self.agents()
        leading_host = leading_host or self.leading_host() or ""
        with calling():
            nodes = {
                _name_of(node): node
                for label in ROLE_LABELS
                for node in self._client.list(Node, labels={label: exists()})
            }
            schedulers = {
                pod.spec.nodeName: pod
                for label in POD_LABELS
                for pod in self._client.list(core_v1.Pod, labels={label: "kube-scheduler"})
                if pod.spec and _name_of(pod) == f"kube-scheduler-{pod.spec.nodeName}"
            }
        leader = node_of(leading_host, {name: _host_names(node) for name, node in nodes.items()})
        members = (
            Member(
                name=name,
                ready=_is_ready(node),
                leader=name == leader,
                report=Report.decode(reports.get(name, "")),
                has_agent=agents.get(name),
            )
            for name, node in sorted(nodes.items())
        )
        return [self._with_pod(each, schedulers.get(each.name)) for each in members]

    def with_static_pod(self, member: Member, namespace: str, name: str) -> Member:
        """Look for the member's scheduler by the name in its manifest, which may lack the usual labels."""
        with calling():
            pods = self._client.list(
                core_v1.Pod, namespace=namespace, fields={"metadata.name": f"{name}-{member.name}"}
            )
            return self._with_pod(member, next(iter(pods), None))

    def _with_pod(self, member: Member, pod: core_v1.Pod | None) -> Member:
        if pod is None:
            return member
        is_new = _is_new(pod, self.server_time())
        return replace(member, pod_ready=_is_ready(pod), pod_command=_command_line(pod), pod_is_new=is_new)

    def etcd_nodes_down(self) -> list[str]:
        """List the etcd nodes that are not ready. On k3s they may have no control-plane role."""
        with calling():
            nodes = self._client.list(Node, labels={ETCD_LABEL: exists()})
            return [_name_of(node) for node in nodes if not _is_ready(node)]

    def pods(self, namespace: str | None, labels: str = "", fields: str = "", limit: int = PAGE) -> list[Pod]:
        """List the first pods that match, in one namespace or in all."""
        query = {"labelSelector": labels, "fieldSelector": fields, "limit": limit}
        with calling():
            body = self._request("GET", pods_path(namespace), params=query)
            return list(msgspec.json.decode(body, type=PodList).items)

    def unbound_pods(self, namespace: str | None = None, labels: str = "") -> list[Pod]:
        return self.pods(namespace, labels, UNBOUND)

    def items(self, path: str, fields: str = "") -> Iterator[msgspec.Raw]:
        """Yield a list's objects unparsed, holding one page at a time."""
        for page in self.pages(path, fields):
            yield from msgspec.json.decode(page, type=_Page).items or ()

    def pages(self, path: str, fields: str = "") -> Iterator[bytes]:
        """Yield a list's pages unparsed, since it may be too large for models. A 404 yields nothing."""
        query = {"limit": str(PAGE), "fieldSelector": fields}
        with calling(404):
            while True:
                yield (body := self._request("GET", path, params=query))
                query["continue"] = msgspec.json.decode(body, type=_Page).metadata.get("continue", "")
                if not query["continue"]:
                    return

    def bind(self, pod: Pod, node: str) -> bool:
        """Give the pod a node. Return False if it has one by now, or is gone."""
        name, uid = pod.metadata.name, pod.metadata.uid
        binding = {"kind": "Binding", "metadata": {"name": name, "uid": uid}, "target": {"name": node}}
        with calling(404, 409):
            self._request("POST", f"{pods_path(pod.metadata.namespace)}/{name}/binding", json=binding)
            return True
        return False

    def _request(self, method: str, path: str, **options: Any) -> bytes:
        """Make a call that lightkube lacks, or whose answer it cannot be trusted to parse."""
        with calling(), self._open(method, path, **options) as response:
            return response.read()

    @contextlib.contextmanager
    def _open(self, method: str, path: str, **options: Any) -> Iterator[httpx2.Response]:
        request = self._transport.client.build_request(method, path, **options)
        with contextlib.closing(self._transport.handle_request(request)) as response:
            if not response.is_success:
                status = response.status_code
                message = http.Reply(status, response.read()).json().get("message")
                raise ApiError(message or f"{path}: {status} {response.reason_phrase}", status)
            yield response

    def _find(self, kind: type[Namespaced], name: str, namespace: str = NAMESPACE) -> Namespaced | None:
        with calling(404):
            return self._client.get(kind, name, namespace=namespace)
        return None


def seconds_left(lease: LeaseSpec) -> float:
    """Return how long the Lease lasts, if its holder's clock agrees with this machine's."""
    age = time.time() - lease.renewTime.timestamp() if lease.renewTime else math.inf
    return (lease.leaseDurationSeconds or 0) - age


def _name_of(item: Node | core_v1.Pod) -> str:
    return (item.metadata.name if item.metadata else None) or ""


def _is_ready(item: Node | core_v1.Pod) -> bool:
    conditions = (item.status.conditions if item.status else None) or ()
    return any(each.type == "Ready" and each.status == "True" for each in conditions)


def _is_new(pod: core_v1.Pod, now: float) -> bool:
    """Return whether the pod has just started, and none of its containers has failed."""
    began = pod.metadata.creationTimestamp if pod.metadata else None
    for container in (pod.status.containerStatuses if pod.status else None) or ():
        state, last = container.state or ContainerState(), container.lastState or ContainerState()
        is_stuck = state.waiting and state.waiting.reason != "ContainerCreating"
        if is_stuck or state.terminated or (last.terminated and last.terminated.exitCode):
            return False
        if state.running:  # A restart with an unchanged manifest keeps the pod object.
            began = state.running.startedAt
    return began is not None and abs(now - began.timestamp()) < STARTUP_SECONDS


def _host_names(node: Node) -> set[str]:
    addresses = (node.status.addresses if node.status else None) or ()
    names = (each.address for each in addresses if each.type in ("Hostname", "InternalDNS"))
    return {name.lower() for name in (_name_of(node), *names)}


def _command_line(pod: core_v1.Pod) -> tuple[str, ...]:
    containers = pod.spec.containers if pod.spec else ()
    return tuple(word for each in containers for word in (*(each.command or ()), *(each.args or ())))
