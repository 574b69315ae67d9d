"""Binding schedpatch's own pods without a scheduler, since they may be what would mend it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from schedpatch.cluster.pods import Pod

if TYPE_CHECKING:
    from schedpatch.cluster.view import View

SELECTOR = "app.kubernetes.io/name=schedpatch"
AGENT, UNINSTALL_JOB = "DaemonSet/schedpatch", "Job/schedpatch-retire"


def is_ours(pod: Pod) -> bool:
    return pod.owner in (AGENT, UNINSTALL_JOB) and not pod.metadata.deletion_timestamp


def waiting(view: "View", namespace: str | None = None) -> list[Pod]:
    """List schedpatch's pods that have no node, by default in every namespace."""
    return list(filter(is_ours, view.unbound_pods(namespace, SELECTOR)))


def bind(view: "View", pods: Iterable[Pod], job_node: str | None) -> dict[str, str]:
    """Bind each agent to its own node and the uninstall Job to `job_node`. Return each bound pod's node."""
    targets = ((pod, pod.daemon_node if pod.owner == AGENT else job_node) for pod in pods)
    return {str(pod): node for pod, node in targets if node and view.bind(pod, node)}
