"""Ask one scheduler process whether it is healthy, and which config it has loaded."""

from dataclasses import dataclass
from typing import Any

from schedpatch.cluster import connect
from schedpatch.cluster.errors import ApiError
from schedpatch.config import configz
from schedpatch.host import Host, Instance, http
from schedpatch.model import Node, Rendering
from schedpatch.verify import access
from schedpatch.wiring.protocol import Launch, Observer, Wiring

_DELEGATION_FLAGS = ("authentication-kubeconfig", "authorization-kubeconfig")
TIMEOUT_SECONDS = 2
SERVES_HTTPS_SINCE = 13
READYZ_SINCE = 31


@dataclass(frozen=True)
class Health:
    instance: Instance | None
    problem: str | None


@dataclass(frozen=True)
class ConfigComparison:
    """How a process's config compares with a rendering. No differences and no gap prove a match."""

    differences: tuple[str, ...] = ()
    gap: str | None = None
    read: bool = True
    """Whether /configz could be read."""


def endpoint(node: Node | Launch) -> tuple[str, int]:
    """Return the scheduler's base URL and its port."""
    flags = node.flags
    is_http = flags.get("secure-port") == "0" or (node.version and node.version.minor < SERVES_HTTPS_SINCE)
    address = flags.get("address" if is_http else "bind-address", "")
    address = "127.0.0.1" if address in ("", "0.0.0.0", "::") else http.bracketed(address)
    given = flags.get("port" if is_http else "secure-port", "")
    port = (int(given) if given.isdecimal() else 0) or (10251 if is_http else 10259)
    return f"{'http' if is_http else 'https'}://{address}:{port}", port


def problem_with(url: str, instance: Instance, path: str = "/healthz") -> str | None:
    try:
        status = instance.get(url + path, TIMEOUT_SECONDS).status
    except http.Unreachable as error:
        return f"{path} does not answer: {error}"
    return None if status == 200 else f"{path} answers {status}"


def check(observer: Observer, url: str) -> Health:
    instance = observer.instance()
    return Health(instance, problem_with(url, instance) if instance else "no scheduler process is running")


def of(wiring: Wiring) -> Health:
    return check(wiring.supervisor, endpoint(wiring.node)[0])


def why_not_working(wiring: Wiring) -> str | None:
    """Return why the scheduler is not healthy, not ready or lacks API access. None if it is working."""
    now, node = of(wiring), wiring.node
    if now.instance is None or now.problem:
        return f"the scheduler is unhealthy: {now.problem}"
    has_readyz = node.version and node.version.minor >= READYZ_SINCE
    if has_readyz and (problem := problem_with(endpoint(node)[0], now.instance, "/readyz")):
        return problem
    try:
        with access.as_scheduler(wiring) as api:
            return next((each.message for each in access.findings(api, node.version, ())), None)
    except ApiError as error:
        return f"the scheduler cannot reach the API server: {error}"


def compare_config(wiring: Wiring, instance: Instance, rendering: Rendering) -> ConfigComparison:
    node = wiring.node
    if not wiring.supervisor.runs_as_written(instance):
        return ConfigComparison((f"its flags are not those in {node.wiring_files[0]}",))
    try:
        running = running_config(wiring.host, node, instance)
    except http.Unreachable as error:
        changed = (path for path in node.config_files if changed_since_start(wiring.host, path, instance))
        stale = tuple(f"{path} changed after it started" for path in changed)
        return ConfigComparison(stale, f"/configz could not be read ({error})", read=False)
    version = node.known_version()
    differences = tuple(configz.differences(rendering, running, version))
    return ConfigComparison(differences, configz.unverified_reason(rendering, running, version))


def running_config(host: Host, node: Node, instance: Instance) -> dict[str, Any]:
    admin = connect.first_usable(host, node.admin_kubeconfigs)
    tls = http.tls_context(certificate=admin.certificate if admin else None)
    reply = instance.get(f"{endpoint(node)[0]}/configz", TIMEOUT_SECONDS, tls)
    running = reply.json().get("componentconfig")
    if reply.status != 200 or not isinstance(running, dict):
        hint = "" if admin and admin.certificate else "; no admin certificate was found"
        if missing := [f"--{name}" for name in _DELEGATION_FLAGS if not node.flags.get(name)]:
            hint += f"; the scheduler has no {' or '.join(missing)}"
        raise http.Unreachable(f"it answers {reply.status}{hint}")
    return running


def changed_since_start(host: Host, path: str, instance: Instance) -> bool:
    found = host.stat(path)
    return found is not None and found.st_mtime > instance.started + 2  # A start time is only exact to 1 s.
