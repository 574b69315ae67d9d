"""Reading how the control plane stands, which takes a client and no node."""

import contextlib
import ssl
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

import httpx2
import lightkube
import msgspec
from lightkube.generic_resource import create_global_resource
from lightkube.operators import exists
from lightkube.resources.coordination_v1 import Lease
from lightkube.resources.core_v1 import ConfigMap, Node, Pod, Service

from schedpatch.cluster.members import ApiError, Member, Report, holder_host, node_of
from schedpatch.cluster.resources import GROUP, KIND, PLURAL, VERSION, Resource
from schedpatch.host import http

Namespaced = TypeVar("Namespaced", ConfigMap, Lease, Pod, Service)
NAMESPACE = "kube-system"
REPORTS = "schedpatch-status"
ROLE_LABELS = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
POD_LABELS = ("component", "k8s-app")
ANSWER_SECONDS = 10
TIMEOUT = httpx2.Timeout(ANSWER_SECONDS, connect=3)
"""A server that is away is given up on soon. One that is only slow is not: the node would go alone."""

SchedulerPatch: Any = create_global_resource(GROUP, VERSION, KIND, PLURAL)
Crd: Any = create_global_resource(
    "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions"
)
CRD_NAME = f"{PLURAL}.{GROUP}"


@contextlib.contextmanager
def calling(*tolerated: int) -> Iterator[None]:
    """Turn the client's errors into ours; leave the block quietly on a tolerated status."""
    try:
        yield
    except lightkube.ApiError as error:
        if error.status.code not in tolerated:
            raise ApiError(error.status.message or str(error)) from error
    except (httpx2.HTTPError, http.Unreachable, ssl.SSLError, ValueError) as error:
        raise ApiError(f"the API server does not answer ({error})") from error
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ApiError(f"the API server's answer cannot be read ({error})") from error


class View:
    def __init__(self, client: lightkube.Client) -> None:
        self._client = client

    def close(self) -> None:
        self._client.close()

    def resources(self) -> list[Resource]:
        """Oldest first. A list that fails is never taken for an empty one."""
        with calling(404):
            listed = [msgspec.convert(each, Resource) for each in self._client.list(SchedulerPatch)]
            lasting = (each for each in listed if not each.metadata.deletion_timestamp)
            return sorted(lasting, key=lambda each: (each.metadata.creation_timestamp, each.name))
        with calling(404):  # An API server that is starting may not serve them yet.
            self._client.get(Crd, CRD_NAME)
            raise ApiError(f"{CRD_NAME} is installed, but not served")
        return []

    def configmap(self, name: str, namespace: str = NAMESPACE) -> dict[str, str] | None:
        return (found.data or {}) if (found := self._find(ConfigMap, name, namespace)) else None

    def leading_host(self, lease: str = "kube-scheduler", namespace: str = NAMESPACE) -> str | None:
        """The host whose scheduler holds the Lease."""
        return holder_host(self.lease_holder(lease, namespace) or "") or None

    def lease_holder(self, name: str, namespace: str) -> str | None:
        with calling(403, 404):  # Before 1.17 a scheduler may not read Leases.
            return self._holder(self._client.get(Lease, name, namespace=namespace))
        return None

    def reports(self) -> dict[str, str]:
        return self.configmap(REPORTS) or {}

    def members(self, leading_host: str | None = None) -> list[Member]:
        """Without `leading_host`, the leader is looked for under the lease's usual name."""
        reports = self.reports()
        leading_host = leading_host or self.leading_host() or ""
        with calling():
            nodes = {
                name_of(node): node
                for label in ROLE_LABELS
                for node in self._client.list(Node, labels={label: exists()})
            }
            pods = {
                pod.spec.nodeName: pod
                for label in POD_LABELS
                for pod in self._client.list(Pod, labels={label: "kube-scheduler"})
                if pod.spec and name_of(pod) == f"kube-scheduler-{pod.spec.nodeName}"
            }
        leader = node_of(leading_host, {name: _host_names(node) for name, node in nodes.items()})
        return [
            Member(
                name=name,
                ready=is_ready(node),
                leader=name == leader,
                report=Report.decode(reports.get(name, "")),
                pod_ready=is_ready(pods[name]) if name in pods else None,
                pod_words=_words(pods[name]) if name in pods else (),
            )
            for name, node in sorted(nodes.items())
        ]

    def _find(self, kind: type[Namespaced], name: str, namespace: str = NAMESPACE) -> Namespaced | None:
        with calling(404):
            return self._client.get(kind, name, namespace=namespace)
        return None

    @staticmethod
    def _holder(lease: Lease | None) -> str | None:
        spec = lease.spec if lease else None
        if not (spec and spec.holderIdentity and spec.renewTime):
            return None
        expires = spec.renewTime + timedelta(seconds=spec.leaseDurationSeconds or 0)
        return spec.holderIdentity if expires > datetime.now(timezone.utc) else None


def name_of(item: Node | Pod) -> str:
    return (item.metadata.name if item.metadata else None) or ""


def is_ready(item: Node | Pod) -> bool:
    conditions = (item.status.conditions if item.status else None) or ()
    return any(each.type == "Ready" and each.status == "True" for each in conditions)


def _host_names(node: Node) -> set[str]:
    addresses = (node.status.addresses if node.status else None) or ()
    names = (name_of(node), *(each.address for each in addresses if each.type in ("Hostname", "InternalDNS")))
    return {name.lower() for name in names}


def _words(pod: Pod) -> tuple[str, ...]:
    containers = pod.spec.containers if pod.spec else ()
    return tuple(word for each in containers for word in (*(each.command or ()), *(each.args or ())))
