"""Carry the node's own settings into the config: flags that `--config` cancels, kubeconfig and election."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from schedpatch.config.checks.settings import BIND_ADDRESSES, ELECTION_DURATIONS, PLAIN_HTTP, PLAIN_HTTP_PORT
from schedpatch.config.documents import Map, Place, Report, parse_bool, parse_duration, quote, resolve
from schedpatch.config.tables.versions import between, since
from schedpatch.model import Target

ELECTION_FLAGS_WIN = since(22)
_PROVIDER_FLAG_WINS = between(19, 21)


class _Setting(NamedTuple):
    path: tuple[str, ...]
    parse: Callable[[str], Any]
    always_carried: bool = False
    """Safe to restore where --config has cancelled it: it affects neither election nor placement."""


def _duration(text: str) -> str | None:
    return None if parse_duration(text) is None else text


_ELECTION_FLAGS = {
    "leader-elect": _Setting(("leaderElection", "leaderElect"), parse_bool),
    "leader-elect-lease-duration": _Setting(("leaderElection", "leaseDuration"), _duration),
    "leader-elect-renew-deadline": _Setting(("leaderElection", "renewDeadline"), _duration),
    "leader-elect-retry-period": _Setting(("leaderElection", "retryPeriod"), _duration),
    "leader-elect-resource-lock": _Setting(("leaderElection", "resourceLock"), str),
    "leader-elect-resource-name": _Setting(("leaderElection", "resourceName"), str),
    "leader-elect-resource-namespace": _Setting(("leaderElection", "resourceNamespace"), str),
}
# The config field for each flag, as named in v1alpha1, the last format to have them all.
_SETTINGS = {
    "kube-api-qps": _Setting(("clientConnection", "qps"), resolve, always_carried=True),
    "kube-api-burst": _Setting(("clientConnection", "burst"), resolve, always_carried=True),
    "kube-api-content-type": _Setting(("clientConnection", "contentType"), str, always_carried=True),
    "profiling": _Setting(("enableProfiling",), parse_bool, always_carried=True),
    "contention-profiling": _Setting(("enableContentionProfiling",), parse_bool, always_carried=True),
    "scheduler-name": _Setting(("schedulerName",), str),
    "algorithm-provider": _Setting(("algorithmSource", "provider"), str),
    "hard-pod-affinity-symmetric-weight": _Setting(("hardPodAffinitySymmetricWeight",), resolve),
    "lock-object-name": _Setting(("leaderElection", "resourceName"), str),
    "lock-object-namespace": _Setting(("leaderElection", "resourceNamespace"), str),
    **_ELECTION_FLAGS,
}
# Each flag that `--config` cancels on some version, and the field that replaces it.
CANCELLED_FLAGS = {
    **{name: ".".join(setting.path) for name, setting in _SETTINGS.items()},
    "kubeconfig": "clientConnection.kubeconfig",
    "address": BIND_ADDRESSES[0],
    "port": BIND_ADDRESSES[0],
}
# The fields that decide which schedulers compete for one lease, and their defaults.
_LEASE_DEFAULTS = {
    "leaderElect": True,
    "resourceLock": "leases",
    "resourceName": "kube-scheduler",
    "resourceNamespace": "kube-system",
}
NODE_FIELDS = ("clientConnection.kubeconfig", *(f"leaderElection.{key}" for key in _LEASE_DEFAULTS))
NODE_FLAGS = Place("the scheduler's flags")


def settings_in_flags(target: Target, report: Report, *, base: Map | None, has_policy: bool) -> Map:
    """Return a config document with the settings that the scheduler's flags make."""
    minor = target.version.minor
    names = [name for name, setting in _SETTINGS.items() if setting.always_carried or base is None]
    if minor in _PROVIDER_FLAG_WINS:
        names.append("algorithm-provider")
    if has_policy:
        names = [name for name in names if name != "algorithm-provider"]
    document = _flags_as_config(names, target.flags, report)
    # Take both addresses from one source: one from the base and one from the flags could overlap.
    base_listens = base is not None and any(key in base for key in BIND_ADDRESSES)
    if minor in PLAIN_HTTP and target.flags.keys() & {"address", "port"} and not base_listens:
        _carry_plain_http(document, target.flags, report)
    return document


def _flags_as_config(names: list[str], flags: Mapping[str, str], report: Report) -> Map:
    document = Map(NODE_FLAGS)
    for name in names:
        if flags.get(name):
            (*parents, key), parse, _ = _SETTINGS[name]
            place = NODE_FLAGS.key(f"--{name}")
            if (value := parse(flags[name])) is None:
                message = f"{quote(flags[name])} is not a valid value"
                report.error("bad-flag", place, message, "Correct the flag.")
            else:
                document.section(*parents).put(key, value, place)
    return document


def _carry_plain_http(document: Map, flags: Mapping[str, str], report: Report) -> None:
    host, port = flags.get("address") or "0.0.0.0", flags.get("port") or PLAIN_HTTP_PORT
    place = NODE_FLAGS.key("--port" if "port" in flags else "--address")
    if port == "0":
        host, port = "127.0.0.1", PLAIN_HTTP_PORT
        message = f"a config file cannot turn the plain HTTP port off, so it defaults to {host}:{port}"
        report.note("plain-http", place, message)
    for key in BIND_ADDRESSES:
        document.put(key, f"[{host}]:{port}" if ":" in host else f"{host}:{port}", place)


def election_in(flags: Mapping[str, str], report: Report) -> Map:
    return _flags_as_config(list(_ELECTION_FLAGS), flags, report).section("leaderElection")


def warn_of_cancelled_election_flags(
    config: Map, flags: Mapping[str, str], minor: int, report: Report
) -> None:
    """Warn of election flags that differ from what `--config` puts in their place."""
    in_file = {**_LEASE_DEFAULTS, **ELECTION_DURATIONS, **config.child("leaderElection")}
    in_flags = Map(NODE_FLAGS) if minor in ELECTION_FLAGS_WIN else election_in(flags, Report())
    for key in (key for key in in_flags if in_flags[key] != in_file[key]):
        message = f"is cancelled by --config up to Kubernetes 1.{ELECTION_FLAGS_WIN[0] - 1}"
        report.warn("leader-election", in_flags.at(key), message, f"Set leaderElection.{key} in the config.")


def apply_election_flags(config: Map, flags: Mapping[str, str], minor: int, report: Report) -> Map:
    """Copy election flags into the config on versions where they override it, and return those fields."""
    set_by_flags = election_in(flags if minor in ELECTION_FLAGS_WIN else {}, report)
    for key, value in set_by_flags.items():
        election = config.section("leaderElection")
        if election.get(key, value) != value:
            message = f"has no effect: {set_by_flags.at(key).path} overrides it"
            report.note("leader-election", election.at(key), message)
        election.put(key, value, set_by_flags.at(key))
    return set_by_flags


def keep_node_settings(patch: Map, node: Map, set_by_flags: Map, target: Target, report: Report) -> None:
    """Remove the kubeconfig and the lease settings from a patch, since only the node may set them."""
    _drop_kubeconfig(patch.child("clientConnection"), target, report)
    election = patch.child("leaderElection")
    for key in [key for key in election if key in _LEASE_DEFAULTS or key in set_by_flags]:
        kept = node.get("leaderElection", {}).get(key, _LEASE_DEFAULTS.get(key))
        if election.pop(key) != kept:
            shown = f" ({str(kept).lower()})" if key == "leaderElect" else ""
            message = f"the node's own setting{shown} is kept: control-plane nodes must agree on it"
            report.note("leader-election", election.at(key), message)


def set_kubeconfig(node: Map, target: Target, report: Report, *, base: Place | None) -> None:
    client = node.section("clientConnection")
    if base and target.kubeconfig and not client.get("kubeconfig"):
        message = f"names no kubeconfig, and --config cancels the flag; {target.kubeconfig} is filled in"
        report.note("kubeconfig", base, message)
    _drop_kubeconfig(client, target, report)
    if target.kubeconfig:
        client.put("kubeconfig", target.kubeconfig, NODE_FLAGS)


def _drop_kubeconfig(client: Map, target: Target, report: Report) -> None:
    path, own = client.pop("kubeconfig", None), target.kubeconfig
    if path and path != own:
        used = f"this node's is used: {own}" if own else "the platform supplies it"
        report.note("kubeconfig", client.at("kubeconfig"), f"{quote(path)} is left out; {used}")
