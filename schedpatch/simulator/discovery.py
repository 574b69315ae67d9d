"""API discovery for the cluster in memory. The stock scheduler does without it; plugins' clients do not."""

from typing import Any

from schedpatch.config.tables.out_of_tree import CUSTOM_KINDS

KINDS = {("v1", "pods"): "Pod", ("v1", "nodes"): "Node", **CUSTOM_KINDS}
_CLUSTER_WIDE = ("Node", "NodeResourceTopology")


def document(path: list[str]) -> dict[str, Any] | None:
    """Return the discovery document at this path, if there is one."""
    if path == ["api"]:
        return {"kind": "APIVersions", "versions": ["v1"]}
    if path == ["apis"]:
        groups: dict[str, list[dict[str, str]]] = {}
        for api in dict.fromkeys(api for api, _ in CUSTOM_KINDS):
            group, _, version = api.partition("/")
            groups.setdefault(group, []).append({"groupVersion": api, "version": version})
        listed = [
            {"name": name, "versions": each, "preferredVersion": each[-1]} for name, each in groups.items()
        ]
        return {"apiVersion": "v1", "kind": "APIGroupList", "groups": listed}
    wanted = "/".join(path[1:])
    resources = [
        {
            "name": plural,
            "kind": kind,
            "namespaced": kind not in _CLUSTER_WIDE,
            "verbs": ["get", "list", "watch"],
        }
        for (api, plural), kind in KINDS.items()
        if api == wanted
    ]
    found = {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": wanted, "resources": resources}
    return found if resources else None


def list_header(path: list[str]) -> dict[str, str]:
    """Return a list's apiVersion and kind. Untyped clients need them, and so does 1.18 for its pods."""
    api = "/".join(path[1:2] if path[0] == "api" else path[1:3])
    kind = KINDS.get((api, path[-1]))
    return {"apiVersion": api, "kind": f"{kind}List"} if kind else {}
