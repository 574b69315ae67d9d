"""Read-only API calls about the control plane. They work from any machine with a kubeconfig."""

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
ETCD_LABEL = "node-role.kubernetes.io/etcd"
TIMEOUT = httpx2.Timeout(10, connect=3)
"""Short for connecting, but long for a slow answer: a node that gives up restarts uncoordinated."""

SchedulerPatch: Any = create_global_resource(GROUP, VERSION, KIND, PLURAL)
Crd: Any = create_global_resource(
    "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions"
)
CRD_NAME = f"{PLURAL}.{GROUP}"


@contextlib.contextmanager
def calling(*tolerated: int) -> Iterator[None]:
    """Turn the client's errors into `ApiError`, or leave the block quietly on a tolerated status."""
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
        """List the SchedulerPatches, oldest first. The list is empty on a 404 only if there is no CRD."""
        with calling(404):
            listed = [msgspec.convert(each, Resource) for each in self._client.list(SchedulerPatch)]
            live = (each for each in listed if not each.metadata.deletion_timestamp)
            return sorted(live, key=lambda each: (each.metadata.creation_timestamp, each.name))
        with calling(404):  # An API server that is starting may not serve them yet.
            self._client.get(Crd, CRD_NAME)
            raise ApiError(f"{CRD_NAME} is installed, but not served")
        return []

    def configmap(self, name: str, namespace: str = NAMESPACE) -> dict[str, str] | None:
        return (found.data or {}) if (found := self._find(ConfigMap, name, namespace)) else None

    def leading_host(self, lease: str = "kube-scheduler", namespace: str = NAMESPACE) -> str | None:
        """Return the host whose scheduler holds the Lease."""
        return holder_host(self.lease_holder(lease, namespace) or "") or None

    def lease_holder(self, name: str, namespace: str) -> str | None:
        with calling(403, 404):  # Before 1.17 a scheduler may not read Leases.
            return self._holder(self._client.get(Lease, name, namespace=namespace))
        return None

    def reports(self) -> dict[str, str]:
        return self.configmap(REPORTS) or {}

    def members(self, leading_host: str | None = None) -> list[Member]:
        """List the control-plane nodes. `leading_host` defaults to the kube-scheduler Lease's holder."""
        reports = self.reports()
        leading_host = leading_host or self.leading_host() or ""
        with calling():
            nodes = {
                _name_of(node): node
                for label in ROLE_LABELS
                for node in self._client.list(Node, labels={label: exists()})
            }
            pods = {
                pod.spec.nodeName: pod
                for label in POD_LABELS
                for pod in self._client.list(Pod, labels={label: "kube-scheduler"})
                if pod.spec and _name_of(pod) == f"kube-scheduler-{pod.spec.nodeName}"
            }
        leader = node_of(leading_host, {name: _host_names(node) for name, node in nodes.items()})
        return [
            Member(
                name=name,
                ready=_is_ready(node),
                leader=name == leader,
                report=Report.decode(reports.get(name, "")),
                pod_ready=_is_ready(pods[name]) if name in pods else None,
                pod_command=_command_line(pods[name]) if name in pods else (),
            )
            for name, node in sorted(nodes.items())
        ]

    def etcd_nodes_down(self) -> list[str]:
        """List the etcd nodes that are not ready. On k3s they may have no control-plane role."""
        with calling():
            nodes = self._client.list(Node, labels={ETCD_LABEL: exists()})
            return [_name_of(node) for node in nodes if not _is_ready(node)]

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


def _name_of(item: Node | Pod) -> str:
    return (item.metadata.name if item.metadata else None) or ""


def _is_ready(item: Node | Pod) -> bool:
    conditions = (item.status.conditions if item.status else None) or ()
    return any(each.type == "Ready" and each.status == "True" for each in conditions)


def _host_names(node: Node) -> set[str]:
    addresses = (node.status.addresses if node.status else None) or ()
    names = (each.address for each in addresses if each.type in ("Hostname", "InternalDNS"))
    return {name.lower() for name in (_name_of(node), *names)}


def _command_line(pod: Pod) -> tuple[str, ...]:
    containers = pod.spec.containers if pod.spec else ()
    return tuple(word for each in containers for word in (*(each.command or ()), *(each.args or ())))
