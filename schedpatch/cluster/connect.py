"""Choosing credentials for the API server, and importing the client only then."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from schedpatch.cluster import credentials
from schedpatch.cluster.credentials import Credentials
from schedpatch.cluster.members import ApiError
from schedpatch.host.root import Host

if TYPE_CHECKING:
    from schedpatch.cluster.api import Api

Connect = Callable[[], AbstractContextManager["Api"]]
"""Raises `ApiError`, as the client's calls do."""
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def from_node(host: Host, admin_kubeconfigs: Iterable[str]) -> Api:
    """As the pod's service account if there is one, or else as the node's admin; by the node's route."""
    admin, account = credentials.first_usable(host, admin_kubeconfigs), _service_account()
    if admin and account:
        return _open(replace(admin, certificate=None, token=account.token) if admin.ca else account)
    return _open(admin or account)


def from_kubeconfig(host: Host, path: str | None) -> Api:
    found = credentials.read(host, path) if path else None
    return _open(found, "the scheduler's kubeconfig holds no usable credentials")


def from_pod() -> Api:
    return _open(_service_account())


def _service_account() -> Credentials | None:
    try:
        address, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        ca, token = (SERVICE_ACCOUNT / "ca.crt").read_bytes(), (SERVICE_ACCOUNT / "token").read_text()
    except (KeyError, OSError):
        return None
    return Credentials(
        f"https://{f'[{address}]' if ':' in address else address}:{port}", ca, None, token.strip()
    )


def _open(
    found: Credentials | None, absence: str = "no admin kubeconfig or service account was found"
) -> Api:
    if found is None:
        raise ApiError(absence)
    from schedpatch.cluster.api import Api

    return Api(found)
