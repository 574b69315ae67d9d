"""Finding out which placement rules a scheduler enforces, with a pod that breaks each."""

import threading
from collections.abc import Iterator, Mapping, Sequence

from schedpatch.config.profiles import REQUIRED
from schedpatch.config.tables import placement_rules as rules
from schedpatch.config.tables.placement_rules import PlacementRule
from schedpatch.simulator import config_edits, fitting, synthetic, volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.synthetic import HOST

PLAIN, TAINTED, CORDONED = "plain", "tainted", "cordoned"
_PORT = {"containerPort": 80, "hostPort": 80}
_NOWHERE = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "absent", "operator": "Exists"}]}]}
_OTHER_PROBES = {"topologyKey": HOST, "labelSelector": {"matchLabels": synthetic.GROUP_LABELS}}


def _asking_for(cpu: int, **more: object) -> Object:
    return {"containers": [{"resources": {"requests": {"cpu": str(cpu)}}, **more}]}


def _using(claim: str) -> Object:
    return {"volumes": [{"name": claim, "persistentVolumeClaim": {"claimName": claim}}]}


# In the order that they are asked: the answers for the first two are complete once a later one has come.
_BREAKERS: dict[PlacementRule, Object] = {
    rules.GATES: {"schedulingGates": [{"name": "schedpatch.io/closed"}]},
    rules.PREEMPTION: _asking_for(1) | {"priority": 1},
    rules.ROOM: _asking_for(2),
    rules.SELECTORS: {"nodeSelector": {"absent": "label"}},
    rules.PORTS: _asking_for(0, ports=[_PORT]),
    rules.POD_AFFINITY: {"affinity": {"podAntiAffinity": {REQUIRED: [_OTHER_PROBES]}}},
    rules.SPREAD: {
        "topologySpreadConstraints": [
            _OTHER_PROBES | {"topologyKey": "absent", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        ]
    },
    rules.VOLUME_NODES: _using("elsewhere"),
    rules.VOLUME_ZONES: _using("other-zone"),
    rules.TAINTS: {},
    rules.CORDONS: {},
}
_FORBIDDEN_NODES = {rules.TAINTS: TAINTED, rules.CORDONS: CORDONED}
PROBED = frozenset(_BREAKERS)


def broken_rules(
    setup: SchedulerSetup, profiles: Sequence[str], stop: threading.Event
) -> dict[str, set[PlacementRule]]:
    """Return the rules that each profile lets a pod break. One that refuses even a good pod is left out."""
    probes = {
        profile: {
            rule: synthetic.probe(f"rule-{index}-{number}", spec | {"schedulerName": profile})
            for number, (rule, spec) in enumerate(_BREAKERS.items())
        }
        for index, profile in enumerate(profiles)
    }
    pods = [pod for by_rule in probes.values() for pod in by_rule.values()]
    fits = fitting.fits(setup.edited(config_edits.drop_narrowing_arguments), _cluster(), pods, stop)
    return {
        profile: set(_broken({rule: fits.get(key_of(pod)) for rule, pod in by_rule.items()}))
        for profile, by_rule in probes.items()
        if PLAIN in fits[key_of(by_rule[rules.TAINTS])].nodes
    }


def _broken(fits: Mapping[PlacementRule, fitting.Fit | None]) -> Iterator[PlacementRule]:
    for rule, fit in fits.items():
        if fit and rule is rules.PREEMPTION:
            yield from () if fit.preempts or fit.nodes else [rule]
        elif fit and _FORBIDDEN_NODES.get(rule, PLAIN) in fit.nodes:
            yield rule


def _cluster() -> dict[str, list[Object]]:
    def node(name: str, cpu: int, **spec: object) -> Object:
        labels = {HOST: name, **dict.fromkeys(volumes.TOPOLOGY_LABELS, "here")}
        room = {"cpu": str(cpu), "memory": "1Gi", "pods": "10000"}
        return {"metadata": {"name": name, "labels": labels}, "spec": spec, "status": {"allocatable": room}}

    nodes = [
        node(PLAIN, 1),
        node(TAINTED, 0, taints=[{"key": "keep-out", "effect": "NoSchedule"}]),
        node(CORDONED, 0, unschedulable=True),
    ]
    resident = synthetic.probe("resident", _asking_for(1, ports=[_PORT]) | {"nodeName": PLAIN, "priority": 0})
    tied = [
        synthetic.bound_volume("elsewhere", {"required": _NOWHERE}, {}),
        synthetic.bound_volume("other-zone", None, dict.fromkeys(volumes.TOPOLOGY_LABELS, "there")),
    ]
    return synthetic.cluster_of(nodes, [resident], tied)
