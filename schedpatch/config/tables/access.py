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
_LIST_WATCH = ("list", "watch")

# The access that the scheduler cannot work without, from the version where no feature gate changes that.
_STOCK_RULES = (
    (ALWAYS, Rule("", "nodes", _LIST_WATCH)),
    (ALWAYS, Rule("", "pods", (*_LIST_WATCH, "delete"))),
    (ALWAYS, Rule("", "pods/binding", ("create",))),
    (since(19), Rule("", "pods/status", ("patch",))),
    (ALWAYS, Rule("", "services", _LIST_WATCH)),
    (ALWAYS, Rule("", "replicationcontrollers", _LIST_WATCH)),
    (ALWAYS, Rule("", "persistentvolumes", _LIST_WATCH)),
    (ALWAYS, Rule("", "persistentvolumeclaims", _LIST_WATCH)),
    (since(22), Rule("", "namespaces", _LIST_WATCH)),
    (since(11), Rule("apps", "replicasets", _LIST_WATCH)),
    (ALWAYS, Rule("apps", "statefulsets", _LIST_WATCH)),
    (since(10), Rule("policy", "poddisruptionbudgets", _LIST_WATCH)),
    (since(13), Rule("storage.k8s.io", "storageclasses", _LIST_WATCH)),
    (since(17), Rule("storage.k8s.io", "csinodes", _LIST_WATCH)),
    (since(24), Rule("storage.k8s.io", "csidrivers", _LIST_WATCH)),
    (since(24), Rule("storage.k8s.io", "csistoragecapacities", _LIST_WATCH)),
    (since(33), Rule("storage.k8s.io", "volumeattachments", _LIST_WATCH)),
    (since(35), Rule("resource.k8s.io", "resourceclaims", _LIST_WATCH)),
    (since(35), Rule("resource.k8s.io", "resourceslices", _LIST_WATCH)),
    (since(35), Rule("resource.k8s.io", "deviceclasses", _LIST_WATCH)),
)


def stock_rules(version: KubeVersion) -> list[Rule]:
    return [rule for minors, rule in _STOCK_RULES if version.minor in minors]


def rules_for(source: Source, version: KubeVersion) -> list[Rule]:
    """Return the RBAC rules that the config's out-of-tree plugins need."""
    return rules_in(read_leniently(source), version.minor)


def rules_in(config: Map, minor: int) -> list[Rule]:
    # A v1alpha1 config has its plugins at the top level.
    profiles = [config, *config.get("profiles", ())]
    enabled = {name for profile in profiles for name in enabled_anywhere(profile.get("plugins", ()))}
    configs = [entry for profile in profiles for entry in profile.get("pluginConfig", ())]
    own_metrics = {entry.name for entry in configs if _has_own_metrics(entry)}
    return out_of_tree.rules(enabled, minor, own_metrics)


def _has_own_metrics(entry: Map) -> bool:
    provider = entry.dig("args", "metricProvider", "type")
    return bool(entry.dig("args", "watcherAddress")) or provider not in (None, "KubernetesMetricsServer")


def rbac_objects(rules: Iterable[Rule]) -> list[dict[str, Any]]:
    """Return a ClusterRole with these rules, and its binding to the scheduler's user."""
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
