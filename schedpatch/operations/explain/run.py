"""Asking a real scheduler about one pod, against the cluster as it is without that pod."""

import re
import threading
from typing import NamedTuple

from schedpatch.config.documents import closest, did_you_mean, quote
from schedpatch.config.profiles import FILTER_POINTS, Profile
from schedpatch.config.tables.placement_rules import GATES, VOLUME_NODES
from schedpatch.config.tables.plugins import FIT
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import refusal
from schedpatch.operations.explain import caveats
from schedpatch.operations.explain.results import ExplainResult, NodeVerdict
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.simulate import sources
from schedpatch.simulator import config_edits, fitting, owners, scenario, volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.fitting import Fit, ObjectLists
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import SimulationUnavailable, UndecodableObject
from schedpatch.simulator.reasons import Reasons
from schedpatch.simulator.snapshot.objects import Objects, malformed

OLDEST_MINOR = 25
OTHER_FILTER = "another filter"
"""Stands for a filter that the tables do not know to be on."""
_POD_NAME = re.compile(r"(?:([^/\s]+)/)?([^/\s]+)")
SCORING = "scoring"


class _Answers(NamedTuple):
    whole: Fit
    by_filter: dict[str, Fit]
    scores: dict[str, dict[str, int]]
    obstacles: dict[str, str]
    """By plugin, what keeps the pod from every node alike."""


def explain(source: sources.Source, name: str, given: PatchInput) -> ExplainResult:
    if not (match := _POD_NAME.fullmatch(name.strip())):
        raise refusal("bad-name", f"{quote(name)} does not name a pod", remedy="Write it like shop/db-0.")
    setups, cluster, findings = source.read(given)
    namespace = match[1] or (source.published.view.namespace if source.published else None)
    setup, pod = setups.after, _find(cluster, namespace, match[2])
    if setup.version.minor < OLDEST_MINOR:
        message = f"a pod is explained only from Kubernetes 1.{OLDEST_MINOR}, and this is {setup.version}"
        raise refusal(
            "no-scheduler", message, remedy="`kubectl describe pod` gives the scheduler's first reasons."
        )
    objects, wanted = scenario.without(cluster, pod), pod["spec"].get("schedulerName") or DEFAULT_PROFILE
    if profile := setup.profiles.get(wanted):
        try:
            nodes = _verdicts(pod, profile, objects, _ask(setup, profile, objects, pod, source.session.stop))
        except UndecodableObject as error:
            raise malformed(
                f"holds an object that the scheduler cannot read: {error}", cluster.source
            ) from error
        except SimulationUnavailable as error:
            remedy = "On a node, the plan command checks a config against its scheduler."
            raise refusal(
                "not-simulated", f"the pod could not be explained: {error}", remedy=remedy
            ) from error
        findings += caveats.of(pod, profile, setup, objects, sum(each.fits for each in nodes.values()))
    else:
        unserved = caveats.unserved(wanted, setup, is_stock=source.is_stock)
        nodes = {
            each["metadata"]["name"]: NodeVerdict(False, [], [unserved.message], [], None, {})
            for each in objects["nodes"]
        }
        findings.append(unserved)
    return ExplainResult(
        key_of(pod),
        wanted,
        None if owners.is_finished(pod) else pod["spec"].get("nodeName") or None,
        str(setup.version),
        *_winners(nodes),
        dict(sorted(nodes.items())),
        [each for each in dict.fromkeys(findings) if each not in setups.findings or each.severity != "note"],
    )


def _find(cluster: Objects, namespace: str | None, name: str) -> Object:
    pods, typed = cluster["pods"], f"{namespace}/{name}" if namespace else name
    if pod := pods.get(key := f"{namespace or 'default'}/{name}"):
        return pod
    # The same name elsewhere, a workload's name in place of its pod's, or a slip.
    alike = [each for each in pods if each.endswith(f"/{name}")] or [
        each for each in pods if f"/{name}-" in each
    ]
    meant = min(alike, key=lambda each: (not each.startswith(f"{namespace}/"), each), default=None)
    meant = meant or closest(key, (each for each in pods if each.startswith(key[: key.index("/") + 1])))
    remedy = (
        did_you_mean(typed, meant) if meant else "Name it as NAMESPACE/POD. `kubectl get pods -A` lists them."
    )
    raise refusal("no-such-pod", f"{cluster.source} has no pod {key}", remedy=remedy)


def _ask(
    setup: SchedulerSetup, profile: Profile, objects: ObjectLists, pod: Object, stop: threading.Event
) -> _Answers:
    plugins = dict.fromkeys(plugin for point in reversed(FILTER_POINTS) for plugin in profile.at(point))
    singles = {f"{profile.name}-{index}": plugin for index, plugin in enumerate(plugins)}
    known = set(map(key_of, objects.get(volumes.CLAIMS, ())))
    claims = [each for each in volumes.claims_of(pod) if each in known]
    obstacles, scores = _obstacles(pod, profile, claims), {}
    copies = [_copy(pod, claims, index, name) for index, name in enumerate((profile.name, *singles))]
    with fitting.asking(
        setup.edited(config_edits.one_profile_each(profile, singles)), objects, stop
    ) as asked:
        whole, *each = asked.fits(copies).values()
        try:
            scores = asked.scores(_copy(pod, claims, len(copies), profile.name)) if whole.nodes else {}
        except fitting.ScoringFailed as error:
            obstacles |= {SCORING: str(error)} if len(whole.nodes) > 1 else {}  # A lone node needs no score.
    return _Answers(whole, dict(zip(plugins, each, strict=True)), scores, obstacles)


def _obstacles(pod: Object, profile: Profile, found_claims: list[str]) -> dict[str, str]:
    """Return what would end the scheduler's work before any filter. The pod is asked about without it."""
    obstacles = {}
    gates = [each.get("name", "") for each in pod["spec"].get("schedulingGates", ())]
    if gates and GATES not in profile.dropped_rules:
        obstacles[GATES.plugin] = f"held by {', '.join(gates)}"
    if missing := [each for each in volumes.claims_of(pod) if each not in found_claims]:
        obstacles[VOLUME_NODES.plugin] = f"found no PersistentVolumeClaim {', '.join(missing)}"
    return obstacles


def _copy(pod: Object, claim_keys: list[str], index: int, profile: str) -> Object:
    """Return a new pod like this one, with nothing that would keep it out of the queue or let it evict."""
    spec, name = pod["spec"], f"schedpatch-explain-{index}"
    # An ephemeral volume's claim is named after the pod, so the copy names it outright.
    claims = [each.partition("/")[2] for each in claim_keys]
    inline = [
        each for each in spec.get("volumes", ()) if not {"persistentVolumeClaim", "ephemeral"} & each.keys()
    ]
    changed = {
        "schedulerName": profile,
        "nodeName": "",
        "preemptionPolicy": "Never",
        "schedulingGates": [],
        "resourceClaims": [],
        "volumes": [
            *inline,
            *({"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims),
        ],
    }
    metadata = {key: value for key, value in pod["metadata"].items() if key != "deletionTimestamp"}
    return {"metadata": metadata | {"name": name, "uid": name}, "spec": spec | changed}


def _verdicts(
    pod: Object, profile: Profile, objects: ObjectLists, answers: _Answers
) -> dict[str, NodeVerdict]:
    whole, singles, scores, obstacles = answers
    reasons, fitting_nodes = Reasons(pod, profile, objects), whole.nodes
    allowed = {plugin: fit.nodes for plugin, fit in singles.items()}
    verdicts = {}
    for name in whole.names:
        refusing = {plugin: singles[plugin].reason for plugin, nodes in allowed.items() if name not in nodes}
        refusing = {} if name in fitting_nodes else refusing or {OTHER_FILTER: whole.reason}
        why = {plugin: reasons.why(plugin, name, message) for plugin, message in refusing.items()} | obstacles
        lacks = reasons.shortfalls(name, refusing[FIT]) if FIT in refusing else []
        own = {} if why else dict(sorted(scores.get(name, {}).items()))
        verdicts[name] = NodeVerdict(
            not why, list(why), list(why.values()), lacks, None if why else sum(own.values()), own
        )
    return verdicts


def _winners(nodes: dict[str, NodeVerdict]) -> tuple[list[str], str | None]:
    """Return the nodes with the top score, and the plugin that does most for the first one's lead."""
    ranked = sorted(
        (name for name in nodes if nodes[name].fits), key=lambda name: (-(nodes[name].score or 0), name)
    )
    best = [name for name in ranked if nodes[name].score == nodes[ranked[0]].score]
    if len(best) == len(ranked):
        return best, None
    first, second = nodes[best[0]].scores, nodes[ranked[len(best)]].scores
    return best, max(first, key=lambda plugin: first[plugin] - second.get(plugin, 0))
