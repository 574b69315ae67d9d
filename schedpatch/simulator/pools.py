"""The nodes that `--only` and `--without` name."""

import json
from collections.abc import Mapping, Sequence

from schedpatch.config.documents import closest, did_you_mean, dig, quote
from schedpatch.model import refusal
from schedpatch.simulator import selectors
from schedpatch.simulator.cluster import Object


class Pool:
    def __init__(self, nodes: Mapping[str, Object], names: set[str]) -> None:
        self.names = names
        self._outside = [node for node in nodes.values() if node["metadata"]["name"] not in names]
        self._confined: dict[str, bool] = {}

    def has(self, pod: Object) -> bool:
        """Return whether the pod runs in the pool, or is Pending and can go nowhere else."""
        node = pod["spec"].get("nodeName")
        return node in self.names if node else self.confines(pod)

    def confines(self, pod: Object) -> bool:
        spec = pod["spec"]
        rules = json.dumps(
            [spec.get("nodeSelector"), dig(spec, "affinity", "nodeAffinity"), spec.get("tolerations")]
        )
        if rules not in self._confined:
            self._confined[rules] = not any(selectors.is_allowed_on(spec, node) for node in self._outside)
        return self._confined[rules]


def select(nodes: Mapping[str, Object], choices: Sequence[str], option: str) -> set[str]:
    """Return the nodes that any `NAME` or `KEY=VALUE` names. Raises `Refused` if one names none."""
    by_choice: dict[str, list[str]] = {}
    for metadata in (node["metadata"] for node in nodes.values()):
        for choice in (metadata["name"], *map("=".join, metadata.get("labels", {}).items())):
            by_choice.setdefault(choice, []).append(metadata["name"])
    for choice in (each for each in choices if each not in by_choice):
        same_kind = [each for each in by_choice if ("=" in each) == ("=" in choice)]
        meant = next((each for each in same_kind if each.endswith(f"/{choice}")), None) or closest(
            choice, same_kind
        )
        remedy = did_you_mean(choice, meant) if meant else "`kubectl get nodes --show-labels` lists them."
        message = f"no node {'has the label' if '=' in choice else 'is called'} {quote(choice)}"
        raise refusal("no-nodes", message, where=option, remedy=remedy)
    return {name for choice in choices for name in by_choice[choice]}
