"""Reading the base: what configured the scheduler before schedpatch. It is read afresh for every plan."""

from collections.abc import Iterator

from schedpatch.cluster.members import ApiError
from schedpatch.config.documents import references
from schedpatch.model import Base, Finding, Source, Target
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring, on_host

POLICY_KEY = "policy.cfg"


def read(session: Session, wiring: Wiring) -> tuple[Base, list[Finding]]:
    """What there is of it, and a finding for each part that is missing."""
    node = wiring.node
    config = _file(wiring, node.base_flags.get("config"))
    location = references.policy_location(node.known_version(), node.base_flags, _source(config))
    if location and location.configmap:
        policy: Source | Finding | None = _configmap(session, wiring, location.namespace, location.configmap)
    else:
        policy = _file(wiring, location.path if location else None)
    missing = [part for part in (config, policy) if isinstance(part, Finding)]
    return Base(_source(config), _source(policy)), missing


def paths(wiring: Wiring) -> Iterator[str]:
    """Its files on the node. The config's comes first, before reading it can fail."""
    node, config = wiring.node, None
    if path := node.base_flags.get("config"):
        yield on_host(wiring, path)
        config = wiring.host.source(on_host(wiring, path))
    location = references.policy_location(node.known_version(), node.base_flags, config)
    if location and location.path:
        yield on_host(wiring, location.path)


def target(wiring: Wiring, base: Base) -> Target:
    node, flags = wiring.node, wiring.node.base_flags
    in_base = references.kubeconfig_in(base.config) if base.config else None
    named = filter(None, (in_base, flags.get("kubeconfig"), flags.get("authentication-kubeconfig")))
    usable = (path for path in named if (found := wiring.host_path(path)) and wiring.host.is_file(found))
    kubeconfig = next(usable, None) or flags.get("kubeconfig") or in_base
    return Target(node.known_version(), node.config_dir, kubeconfig, flags, node.base_image)


def _file(wiring: Wiring, path: str | None) -> Source | Finding | None:
    if not path or path in wiring.node.config_files:
        return None
    path, problem = on_host(wiring, path), "is the scheduler's base configuration, and is not a file"
    return wiring.host.source(path) or _missing(problem, path, "Put it back.")


def _configmap(session: Session, wiring: Wiring, namespace: str, name: str) -> Source | Finding:
    where = f"ConfigMap {namespace}/{name}"
    try:
        with session.api(wiring.node) as api:
            data = api.configmap(name, namespace)
        if data and POLICY_KEY in data:
            return Source(where, data[POLICY_KEY])
        problem = "it does not exist" if data is None else f"it has no {POLICY_KEY}"
    except ApiError as error:
        problem = str(error)
    remedy = f"Make it reachable, or save its {POLICY_KEY} and run: schedpatch apply -f FILE --force"
    return _missing(f"holds the scheduler's Policy, and cannot be read: {problem}", where, remedy)


def _source(part: Source | Finding | None) -> Source | None:
    return part if isinstance(part, Source) else None


def _missing(message: str, where: str, remedy: str) -> Finding:
    return Finding("error", "base-missing", message, where, remedy, forceable=True)
