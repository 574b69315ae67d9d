"""Several control-plane nodes in one cluster, for leader election and rollouts."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from typing import TypeVar

from tests.lab import kubeadm
from tests.lab.binaries import DEFAULT_VERSION
from tests.lab.cache import run_on_host
from tests.lab.errors import wait_until
from tests.lab.node import DEFAULT_SYNC_FREQUENCY, LabNode, unique_name

T = TypeVar("T")


class LabCluster:
    """Every node has a kubelet and a scheduler. The first also has the only API server."""

    def __init__(
        self, version: str = DEFAULT_VERSION, *, size: int = 3, sync_frequency: str = DEFAULT_SYNC_FREQUENCY
    ) -> None:
        prefix = unique_name("lab")
        self.nodes = [
            LabNode(
                version,
                name=f"{prefix}-{index + 1}",
                address=str(ip_address(kubeadm.API_ADDRESS) + index),
                sync_frequency=sync_frequency,
            )
            for index in range(size)
        ]
        self.first = self.nodes[0]
        self.kubectl = self.first.kubectl
        self.helm = self.first.helm
        self.bind_pod = self.first.bind_pod

    def __enter__(self) -> "LabCluster":
        try:
            self.on_each(self._prepare)
            self._link()
            kubeadm.init(self.first, self.first.version)
            _in_parallel(lambda node: kubeadm.join(node, self.first), self.nodes[1:])
            self.on_each(LabNode.wait_until_ready)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.on_each(LabNode.down)

    def on_each(self, action: Callable[[LabNode], T]) -> list[T]:
        """Do something on all nodes at once, as in `on_each(LabNode.install_schedpatch)`."""
        return _in_parallel(action, self.nodes)

    def leader(self) -> LabNode:
        """The node whose scheduler holds the lease. Waits while nobody does."""

        def holder() -> LabNode | None:
            query = ("--namespace=kube-system", "--output=jsonpath={.spec.holderIdentity}")
            identity = self.kubectl("get", "lease/kube-scheduler", *query, check=False).stdout
            return next((node for node in self.nodes if identity.startswith(f"{node.name}_")), None)

        return wait_until(holder, "a scheduler to lead")

    @staticmethod
    def _prepare(node: LabNode) -> None:
        node.start_sandbox()
        kubeadm.prepare(node, node.version, node.address, node.sync_frequency)

    def _link(self) -> None:
        """Plug every node into a bridge inside the first, so that the host's network is never touched."""
        self.first.run("ip link add switch up type bridge && ip link set eth0-peer master switch")
        first_pid = str(self.first.sandbox.init_pid())
        for index, node in enumerate(self.nodes[1:], start=2):
            # Only the host's root has authority over both network namespaces.
            enter = ("nsenter", "--net", f"--target={node.sandbox.init_pid()}")
            node.run(f"ip link set eth0-peer down && ip link set eth0-peer name port{index}")
            run_on_host(*enter, "ip", "link", "set", f"port{index}", "netns", first_pid)
            self.first.run(f"ip link set port{index} master switch up")


def _in_parallel(action: Callable[[LabNode], T], nodes: Iterable[LabNode]) -> list[T]:
    with ThreadPoolExecutor() as pool:
        outcomes = [pool.submit(action, node) for node in nodes]
    # Only now, so that one node's failure never cuts short the work on another.
    return [outcome.result() for outcome in outcomes]
