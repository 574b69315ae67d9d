"""The API access that a scheduler needs, and the RBAC objects that grant it."""

from collections.abc import Iterable
from typing import Any

from schedpatch.config.documents import Map
from schedpatch.config.documents.references import read_leniently
from schedpatch.config.tables import out_of_tree
from schedpatch.config.tables.plugins import enabled_anywhere
from schedpatch.config.tables.versions import ALWAYS, since
from schedpatch.model import KubeVersion, Rule, Source

USER = "system:kube-scheduler"
ROLE = "schedpatch:kube-scheduler"
_RBAC = "rbac.authorization.k8s.io"
_INFORM = ("list", "watch")

# Only what the scheduler cannot work without, from the minor where that is so whatever the feature gates.
_STOCK = (
    (ALWAYS, Rule("", "nodes", _INFORM)),
    (ALWAYS, Rule("", "pods", (*_INFORM, "delete"))),
    (ALWAYS, Rule("", "pods/binding", ("create",))),
    (since(19), Rule("", "pods/status", ("patch",))),
    (ALWAYS, Rule("", "services", _INFORM)),
    (ALWAYS, Rule("", "replicationcontrollers", _INFORM)),
    (ALWAYS, Rule("", "persistentvolumes", _INFORM)),
    (ALWAYS, Rule("", "persistentvolumeclaims", _INFORM)),
    (since(22), Rule("", "namespaces", _INFORM)),
    (since(11), Rule("apps", "replicasets", _INFORM)),
    (ALWAYS, Rule("apps", "statefulsets", _INFORM)),
    (since(10), Rule("policy", "poddisruptionbudgets", _INFORM)),
    (since(13), Rule("storage.k8s.io", "storageclasses", _INFORM)),
    (since(17), Rule("storage.k8s.io", "csinodes", _INFORM)),
    (since(24), Rule("storage.k8s.io", "csidrivers", _INFORM)),
    (since(24), Rule("storage.k8s.io", "csistoragecapacities", _INFORM)),
    (since(33), Rule("storage.k8s.io", "volumeattachments", _INFORM)),
)


def stock_rules(version: KubeVersion) -> list[Rule]:
    return [rule for minors, rule in _STOCK if version.minor in minors]


def rules_for(source: Source, version: KubeVersion) -> list[Rule]:
    """What the out-of-tree plugins that this config enables need."""
    return rules_in(read_leniently(source), version.minor)


def rules_in(config: Map, minor: int) -> list[Rule]:
    # A v1alpha1 config is its own profile.
    profiles = [config, *config.get("profiles", ())]
    enabled = {name for profile in profiles for name in enabled_anywhere(profile.get("plugins", ()))}
    configs = [entry for profile in profiles for entry in profile.get("pluginConfig", ())]
    own_metrics = {entry.name for entry in configs if _has_own_metrics(entry)}
    return out_of_tree.rules(enabled, minor, own_metrics)


def _has_own_metrics(entry: Map) -> bool:
    provider = entry.dig("args", "metricProvider", "type")
    return bool(entry.dig("args", "watcherAddress")) or provider not in (None, "KubernetesMetricsServer")


def rbac_objects(rules: Iterable[Rule]) -> list[dict[str, Any]]:
    """A ClusterRole with these rules, and its binding to the scheduler's user."""
    verbs: dict[tuple[str, str], dict[str, None]] = {}
    for rule in rules:
        verbs.setdefault((rule.group, rule.resource), {}).update(dict.fromkeys(rule.verbs))
    granted = [
        {"apiGroups": [group], "resources": [resource], "verbs": list(allowed)}
        for (group, resource), allowed in sorted(verbs.items())
    ]
    role = {"apiGroup": _RBAC, "kind": "ClusterRole", "name": ROLE}
    user = {"apiGroup": _RBAC, "kind": "User", "name": USER}
    binding = _object("ClusterRoleBinding", roleRef=role, subjects=[user])
    return [_object("ClusterRole", rules=granted), binding]


def _object(kind: str, **fields: Any) -> dict[str, Any]:
    return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": {"name": ROLE}, **fields}
