"""What the node decides: the flags that `--config` cancels, the kubeconfig, and leader election."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from schedpatch.config.checks.settings import BIND_ADDRESSES, PLAIN_HTTP, PLAIN_HTTP_PORT
from schedpatch.config.documents import Map, Place, Report, parse_bool, parse_duration, quote, resolve
from schedpatch.config.tables.versions import between, since
from schedpatch.model import Target

ELECTION_FLAGS_WIN = since(22)
_PROVIDER_FLAG_WINS = between(19, 21)


class _Setting(NamedTuple):
    path: tuple[str, ...]
    parse: Callable[[str], Any]
    harmless: bool = False
    """Bringing it back into force changes neither who leads nor where pods go."""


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
# In v1alpha1's spelling, which is the last to have a field for each.
_SETTINGS = {
    "kube-api-qps": _Setting(("clientConnection", "qps"), resolve, harmless=True),
    "kube-api-burst": _Setting(("clientConnection", "burst"), resolve, harmless=True),
    "kube-api-content-type": _Setting(("clientConnection", "contentType"), str, harmless=True),
    "profiling": _Setting(("enableProfiling",), parse_bool, harmless=True),
    "contention-profiling": _Setting(("enableContentionProfiling",), parse_bool, harmless=True),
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
# The election fields that say who competes with whom, and their defaults.
_ELECTORATE = {
    "leaderElect": True,
    "resourceLock": "leases",
    "resourceName": "kube-scheduler",
    "resourceNamespace": "kube-system",
}
NODE_FIELDS = ("clientConnection.kubeconfig", *(f"leaderElection.{key}" for key in _ELECTORATE))
NODE_FLAGS = Place("the scheduler's flags")


def settings_in_flags(target: Target, report: Report, *, base: Map | None, has_policy: bool) -> Map:
    """A document that says what the flags said."""
    minor = target.version.minor
    names = [name for name, setting in _SETTINGS.items() if setting.harmless or base is None]
    if minor in _PROVIDER_FLAG_WINS:
        names.append("algorithm-provider")
    if has_policy:
        names = [name for name in names if name != "algorithm-provider"]
    document = _document(names, target.flags, report)
    # The two addresses are a pair: one from the base and one from the flags could overlap.
    base_listens = base is not None and any(key in base for key in BIND_ADDRESSES)
    if minor in PLAIN_HTTP and target.flags.keys() & {"address", "port"} and not base_listens:
        _carry_plain_http(document, target.flags, report)
    return document


def _document(names: list[str], flags: Mapping[str, str], report: Report) -> Map:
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
        message = (
            f"a config file cannot turn the plain HTTP port off, so by default it is kept to {host}:{port}"
        )
        report.note("plain-http", place, message)
    for key in BIND_ADDRESSES:
        document.put(key, f"[{host}]:{port}" if ":" in host else f"{host}:{port}", place)


def apply_election_flags(config: Map, flags: Mapping[str, str], minor: int, report: Report) -> Map:
    """Where flags beat the file, make the file say the same. Returns the fields that they set."""
    names = list(_ELECTION_FLAGS) if minor in ELECTION_FLAGS_WIN else []
    forced = _document(names, flags, report).section("leaderElection")
    for key, value in forced.items():
        election = config.section("leaderElection")
        if election.get(key, value) != value:
            message = f"has no effect: {forced.at(key).path} overrides it"
            report.note("leader-election", election.at(key), message)
        election.put(key, value, forced.at(key))
    return forced


def keep_node_settings(patch: Map, node: Map, forced: Map, target: Target, report: Report) -> None:
    """Take out of a patch what is not a patch's to change."""
    _drop_kubeconfig(patch.child("clientConnection"), target, report)
    election = patch.child("leaderElection")
    for key in [key for key in election if key in _ELECTORATE or key in forced]:
        kept = node.get("leaderElection", {}).get(key, _ELECTORATE.get(key))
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
