"""Reading the base: the scheduler's config before schedpatch. It is read again for every plan."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from schedpatch.cluster.errors import ApiError
from schedpatch.config.documents import load, references
from schedpatch.model import Adoption, Base, BaseFiles, Finding, Refused, Source, State, Target, digest
from schedpatch.model.remedies import APPLY, advise, command
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring, on_host
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS

POLICY_KEY = "policy.cfg"
_UNWIRED = "was wired in by hand, and an upgrade or an installer has taken it out;"


def read(session: Session, wiring: Wiring, state: State) -> tuple[Base, list[Finding]]:
    """Return the base, and a finding for each part that is missing or that an upgrade has unwired."""
    if state.adoption:
        return state.adoption.as_base(), _warn_if_changed(state.adoption, wiring)
    found, missing = _read_from_flags(session, wiring)
    earlier = unwired(wiring, state)
    if found != Base() and (in_settings := wiring.node.base_is_in_settings) is not None:
        # Otherwise its flags and mounts go at the server's next start.
        found = replace(found, is_in_settings=in_settings, is_unwired=not in_settings)
    if earlier is None:
        # If only the base was removed from a server's settings, that may be deliberate, so just warn.
        is_gone = found == Base() and not missing and state.base and state.base.main_path
        return found, [lost_warning(state.base)] if state.base and is_gone else missing
    on_disk = _read_files(wiring, earlier)
    if found != Base() or missing or on_disk == Base():
        return found, [*missing, lost_warning(earlier)]
    message = f"{_UNWIRED} the config that schedpatch writes includes its settings"
    remedy = advise("To drop them, move the file away and run `{}`.", APPLY)
    kept = Finding("warning", "base-kept", message, earlier.main_path, remedy)
    return replace(on_disk, is_unwired=True), [kept]


def digest_of(base: Base) -> str:
    """Return a digest of the base's files. A ConfigMap is left out, as it cannot always be read."""
    return digest(
        "".join(_without_comments(each) for each in _on_disk(base) if each).encode(errors="replace")
    )


def _on_disk(base: Base) -> list[Source | None]:
    return [each if each and each.name.startswith("/") else None for each in (base.config, base.policy)]


def _without_comments(source: Source) -> str:
    try:
        return repr(load(source))
    except Refused:
        return source.text


def has_changed(adoption: Adoption, found: Base) -> bool:
    """Return whether the base differs from the adopted one. One that an upgrade removed does not count."""
    return bool(found.config or found.policy) and digest_of(found) != adoption.digest


def _warn_if_changed(adoption: Adoption, wiring: Wiring) -> list[Finding]:
    with contextlib.suppress(Refused):
        if has_changed(adoption, _read_files(wiring, adoption.files)):
            message = "has changed since it was adopted, and is no longer read"
            remedy = advise("To put it in place of the adopted patches, run `{}`.", command("adopt"))
            return [Finding("warning", "base-changed", message, adoption.files.main_path, remedy)]
    return []


def unwired(wiring: Wiring, state: State) -> BaseFiles | None:
    """Return the recorded base if it was removed along with schedpatch's wiring, as in an upgrade."""
    node, earlier = wiring.node, state.base
    if earlier is None:
        displaced = (state.displaced.flags.get(name) for name in PATH_FLAGS)
        config, policy = (str(swap.theirs) if swap and swap.theirs else None for swap in displaced)
        earlier = BaseFiles(config, policy)
    in_flags = [path for name in PATH_FLAGS if (path := node.base_flags.get(name))]
    named = {*in_flags, *(on_host(wiring, path) for path in in_flags)}
    main = earlier.main_path
    is_regenerated = node.base_is_in_settings is not None and not earlier.is_in_settings
    is_taken_out = earlier.is_unwired or is_regenerated or not node.wired
    return earlier if main and main not in named and is_taken_out else None


def lost_warning(files: BaseFiles) -> Finding:
    path = files.main_path
    remedy = advise("To have them again: {}", command("apply", "-f", path))
    return Finding("warning", "base-lost", f"{_UNWIRED} its settings are no longer in force", path, remedy)


def files_of(base: Base) -> BaseFiles:
    if base.adoption:
        return base.adoption.files
    config, policy = (each.name if each else None for each in _on_disk(base))
    return BaseFiles(config, policy, base.is_unwired, base.is_in_settings)


def _read_files(wiring: Wiring, files: BaseFiles) -> Base:
    config, policy = (wiring.host.source(path) if path else None for path in (files.config, files.policy))
    return Base(config, policy)


def _read_from_flags(session: Session, wiring: Wiring) -> tuple[Base, list[Finding]]:
    node = wiring.node
    config = _read_file(wiring, node.base_flags.get("config"))
    location = references.policy_location(node.known_version(), node.base_flags, _if_read(config))
    if location and location.configmap:
        policy: Source | Finding | None = _read_configmap(
            session, wiring, location.namespace, location.configmap
        )
    else:
        policy = _read_file(wiring, location.path if location else None)
    missing = [part for part in (config, policy) if isinstance(part, Finding)]
    return Base(_if_read(config), _if_read(policy)), missing


def paths(wiring: Wiring) -> Iterator[str]:
    """Yield the paths of the base's files. The config's comes first, even if reading it then fails."""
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


def _read_file(wiring: Wiring, path: str | None) -> Source | Finding | None:
    if not path or path in wiring.node.config_files:
        return None
    path, problem = on_host(wiring, path), "is the scheduler's base configuration, and is not a file"
    missing = Finding("error", "base-missing", problem, path, "Put it back.", forceable=True)
    return wiring.host.source(path) or missing


def _read_configmap(session: Session, wiring: Wiring, namespace: str, name: str) -> Source | Finding:
    where = f"ConfigMap {namespace}/{name}"
    try:
        with session.api(wiring.node) as api:
            data = api.configmap(name, namespace)
        if data and POLICY_KEY in data:
            return Source(where, data[POLICY_KEY])
        problem = "it does not exist" if data is None else f"it has no {POLICY_KEY}"
    except ApiError as error:
        problem = str(error)
    from_file = command("apply", "-f", POLICY_KEY, "--force")
    remedy = advise("Make it reachable, or save its {} and run: {}", POLICY_KEY, from_file)
    message = f"holds the scheduler's Policy, and cannot be read: {problem}"
    return Finding("error", "base-missing", message, where, remedy, forceable=True)


def _if_read(part: Source | Finding | None) -> Source | None:
    return part if isinstance(part, Source) else None
