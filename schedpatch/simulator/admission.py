"""The defaults that the API server adds to a new pod or claim, as far as they affect scheduling."""

from collections.abc import Iterator

from schedpatch.simulator.cluster import Object
from schedpatch.simulator.snapshot.objects import Objects

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_DEFAULT_CLASS = [f"storageclass.{beta}kubernetes.io/is-default-class" for beta in ("", "beta.")]


def admit_pod(template: Object, namespace: str, cluster: Objects) -> list[str]:
    """Add the defaults to a pod or a template, and return what it names that the cluster does not have."""
    spec, unknown = template["spec"], []
    containers = (*spec["containers"], *spec.get("initContainers", ()))
    if limits := spec.get("resources", {}).get("limits"):  # They stand in for requests that nothing states.
        stated = {name for each in containers for part in each.get("resources", {}).values() for name in part}
        implied = {name: limit for name, limit in limits.items() if name not in stated}
        spec["resources"]["requests"] = implied | spec["resources"].get("requests", {})
    for container in containers:
        resources = container.setdefault("resources", {})
        resources["requests"] = (
            _default_requests(namespace, cluster)
            | resources.get("limits", {})
            | resources.get("requests", {})
        )
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port.setdefault("hostPort", port.get("containerPort", 0))
    if runtime := cluster["runtimeclasses"].get(f"/{spec.get('runtimeClassName')}"):
        scheduling = runtime.get("scheduling", {})
        spec["overhead"] = runtime.get("overhead", {}).get("podFixed", {})
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | scheduling.get("nodeSelector", {})
        spec["tolerations"] = [*spec.get("tolerations", ()), *scheduling.get("tolerations", ())]
    elif spec.get("runtimeClassName"):
        unknown.append(f"the runtime class {spec['runtimeClassName']} is not known, so it is left out")
    for term in _selector_terms(spec):
        _merge_label_keys(term, template["metadata"].get("labels", {}))
    name = spec.get("priorityClassName", "")
    if (priority := _priority(name, cluster)) is not None:
        spec.setdefault("priority", priority)
    if "priority" not in spec:
        unknown.append(f"the priority class {name} is not known, so priority 0 is taken")
    return unknown


def admit_claim(claim: Object, cluster: Objects) -> None:
    for each in cluster["storageclasses"].values():
        if "true" in map(each["metadata"].get("annotations", {}).get, _DEFAULT_CLASS):
            claim["spec"].setdefault("storageClassName", each["metadata"]["name"])
    claim["spec"].setdefault("volumeMode", "Filesystem")
    claim.setdefault("status", {"phase": "Pending"})


def _default_requests(namespace: str, cluster: Objects) -> Object:
    ranges = (each for each in cluster["limitranges"].values() if each["metadata"]["namespace"] == namespace)
    all_limits = (limit for each in ranges for limit in each["spec"].get("limits", ()))
    limits = (limit for limit in all_limits if limit.get("type") == "Container")
    return {
        name: value
        for limit in limits
        for key in ("min", "max", "default", "defaultRequest")  # Each is the default of the next.
        for name, value in limit.get(key, {}).items()
    }


def _priority(name: str, cluster: Objects) -> int | None:
    classes = cluster["priorityclasses"]
    if not name:
        return min((each["value"] for each in classes.values() if each.get("globalDefault")), default=0)
    if known := classes.get(f"/{name}"):
        return int(known["value"])
    users = (pod["spec"] for pod in cluster["pods"].values() if pod["spec"].get("priorityClassName") == name)
    return next((spec["priority"] for spec in users if "priority" in spec), _SYSTEM_PRIORITIES.get(name))


def _selector_terms(spec: Object) -> Iterator[Object]:
    yield from spec.get("topologySpreadConstraints", ())
    for kind in ("podAffinity", "podAntiAffinity"):
        for terms in spec.get("affinity", {}).get(kind, {}).values():
            yield from (term.get("podAffinityTerm", term) for term in terms)


def _merge_label_keys(term: Object, labels: Object) -> None:
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in term.pop(field, ()):
            if key in labels and "labelSelector" in term:
                expression = {"key": key, "operator": operator, "values": [labels[key]]}
                term["labelSelector"].setdefault("matchExpressions", []).append(expression)
