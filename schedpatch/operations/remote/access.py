"""Choosing the credentials for `--cluster`: the node's own, or the user's kubeconfig."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from schedpatch.cluster import connect
from schedpatch.cluster.errors import ApiError
from schedpatch.model import Finding, Refused, refusal
from schedpatch.operations.session import Session

if TYPE_CHECKING:
    from schedpatch.cluster.view import View

R = TypeVar("R")
DEFAULT_KUBECONFIG = "~/.kube/config"
NOT_A_NODE = ("not-root", "not-live", "no-distro")
_REMEDIES = {
    401: "Log in again, or run any kubectl command to refresh the token.",
    403: "Have the ClusterRole schedpatch-viewer bound to you, or use a kubeconfig that may do that.",
}


@dataclass(frozen=True)
class Access:
    kubeconfig: str | os.PathLike[str] | None = None
    """An empty one stands for the file that kubectl would use."""
    context: str | None = None

    def on_node_or_not(
        self, on_node: Callable[[], R], by_kubeconfig: Callable[["View"], R], *, names_a_node: bool
    ) -> R:
        """Work on this node, unless a kubeconfig or a context was given or this machine is no node."""
        node_errors: Sequence[Finding] = ()
        if self.kubeconfig is None and not self.context:
            try:
                return on_node()
            except Refused as refused:
                if names_a_node or refused.findings[0].code not in NOT_A_NODE:
                    raise
                node_errors = refused.findings
        elif names_a_node:
            message = "a kubeconfig or a context cannot be given with an option about a node"
            raise refusal(
                "bad-option", message, remedy="Leave out --root, --offline, --distro and --kube-version."
            )
        try:
            with self.view() as view:
                return by_kubeconfig(view)
        except Refused as refused:
            raise refused.after(node_errors if refused.has("no-kubeconfig") else ()) from None

    def view(self, failure: str = "cannot read the cluster") -> contextlib.AbstractContextManager["View"]:
        """Open the kubeconfig. In a pod that has none, use the service account, as kubectl does."""

        def open_view() -> "View":
            paths = os.fspath(self.kubeconfig or "") or os.environ.get("KUBECONFIG")
            is_missing = not (paths or os.path.exists(os.path.expanduser(DEFAULT_KUBECONFIG)))  # noqa: PTH110, PTH111
            if is_missing and not self.context and connect.is_in_pod():
                return connect.from_pod()
            from schedpatch.cluster import kubeconfig  # Its library is slow to import.

            return kubeconfig.open_view(paths or DEFAULT_KUBECONFIG, self.context)

        return _refusing(lambda: contextlib.closing(open_view()), failure)


def view_from(session: Session) -> contextlib.AbstractContextManager["View"]:
    """Open the cluster that the session's node belongs to."""
    require_live(session)
    node = session.detect(session.store.state()).node
    return _refusing(lambda: session.api(node), "cannot read the cluster")


def require_live(session: Session) -> None:
    if not session.has_live_scheduler:
        message = "--cluster asks the API server, which --offline rules out"
        raise refusal("offline", message, remedy="Drop one of them.", retry="no --cluster")


@contextlib.contextmanager
def _refusing(
    open_view: Callable[[], contextlib.AbstractContextManager["View"]], failure: str
) -> Iterator["View"]:
    """Turn an `ApiError` into a refusal that begins with `failure`."""
    try:
        with open_view() as view:
            yield view
    except ApiError as error:
        remedy = _REMEDIES.get(error.status or 0, "Check that kubectl reaches it.")
        raise refusal("api-unreachable", f"{failure}: {error}", remedy=remedy) from None
