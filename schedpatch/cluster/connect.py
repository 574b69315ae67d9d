"""Find credentials for the API server, and connect. The slow client library is imported on first use."""

import base64
import os
import posixpath
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from schedpatch.cluster.credentials import Credentials
from schedpatch.cluster.errors import NoCredentials
from schedpatch.host import Host, http
from schedpatch.model import Refused

if TYPE_CHECKING:
    from schedpatch.cluster.api import Api as Api
else:
    Api = Any

Connect = Callable[[], AbstractContextManager[Api]]
"""Opens a client. Raises `ApiError`, as the client's calls do."""
_NO_CREDENTIALS = "no admin kubeconfig or service account was found"
SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def from_node(host: Host, admin_kubeconfigs: Iterable[str]) -> Api:
    """Connect to the node's API server as the pod's service account, or else as the node's admin."""
    admin, account = first_usable(host, admin_kubeconfigs), _service_account()
    if admin and account:
        return client(replace(admin, certificate=None, token=account.token) if admin.ca else account)
    return client(admin or account)


def is_in_pod() -> bool:
    return _service_account() is not None


def from_pod() -> Api:
    return client(_service_account())


def client(credentials: Credentials | None, problem: str = _NO_CREDENTIALS) -> Api:
    if credentials is None:
        raise NoCredentials(problem)
    from schedpatch.cluster import api

    return api.Api(credentials)


def first_usable(host: Host, kubeconfigs: Iterable[str]) -> Credentials | None:
    return next(filter(None, (_read_kubeconfig(host, path) for path in kubeconfigs)), None)


def of_cluster(host: Host, kubeconfigs: Iterable[str], known: str) -> tuple[str, ...]:
    """Return the kubeconfigs that trust the same CA as `known`. A user's may be for another cluster."""

    def authority(path: str) -> bytes | None:
        found = _read_kubeconfig(host, path) if host.is_file(path) else None
        return found.ca.strip() if found and found.ca else None

    wanted = authority(known)
    return tuple(path for path in kubeconfigs if wanted and authority(path) == wanted)


def _read_kubeconfig(host: Host, path: str) -> Credentials | None:
    from lightkube import ConfigError, KubeConfig

    def pem(inline: str | None, file: str | None) -> bytes | None:
        if inline:
            return base64.b64decode(inline)
        return host.read(posixpath.join(posixpath.dirname(path), file)) if file else None  # Under --root.

    try:
        configs = KubeConfig.from_dict(host.mapping(path))
        config = configs.get(configs.current_context or next(iter(configs.contexts), None))
        if not (config and (user := config.user)):
            return None
        chain, key = pem(user.client_cert_data, user.client_cert), pem(user.client_key_data, user.client_key)
        ca = pem(config.cluster.certificate_auth_data, config.cluster.certificate_auth)
    except (Refused, ConfigError, LookupError, TypeError, ValueError):
        return None
    certificate = chain + b"\n" + key if chain and key else None
    # A token is never sent to a server that cannot be verified.
    return Credentials(config.cluster.server.rstrip("/"), ca, certificate, user.token if ca else None)


def _service_account() -> Credentials | None:
    try:
        address, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        ca, token = (SERVICE_ACCOUNT / "ca.crt").read_bytes(), (SERVICE_ACCOUNT / "token").read_text()
    except (KeyError, OSError):
        return None
    return Credentials(f"https://{http.bracketed(address)}:{port}", ca, None, token.strip())
