"""The two schedulers that a simulation compares: one binary, with the config before and after."""

from dataclasses import dataclass

from schedpatch.config.compose import compose
from schedpatch.model import Base, Finding, KubeVersion, Rendering, Target, refusal
from schedpatch.model.node import CONFIG_FILE
from schedpatch.operations import requests
from schedpatch.operations.change.planning import make_plan
from schedpatch.operations.patch_input import PatchInput, with_settings
from schedpatch.operations.remote.published import Published
from schedpatch.operations.session import Session
from schedpatch.simulator import binary
from schedpatch.simulator.binary import Binary, NoBinary, how_to_get
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.verify import in_force
from schedpatch.wiring.protocol import Wiring


@dataclass(frozen=True)
class SetupPair:
    before: SchedulerSetup
    after: SchedulerSetup
    findings: list[Finding]

    @property
    def are_equal(self) -> bool:
        def files_and_flags(setup: SchedulerSetup) -> object:
            flags = setup.rendering.needs.applied_to(setup.flags)
            return setup.rendering.files, {name: flags[name] for name in flags if name != "config"}

        return files_and_flags(self.before) == files_and_flags(self.after)


def stock(session: Session, given: PatchInput) -> SetupPair:
    if (scheduler := session.scheduler) is None:
        remedy = how_to_get(session.version)
        raise refusal("no-scheduler", "needs a scheduler to run", where="--snapshot", remedy=remedy)
    if (version := scheduler.version or session.version) is None:
        message = "does not say which Kubernetes version it is for"
        raise refusal(
            "version-unknown", message, where=scheduler.path, remedy="Give that with --kube-version."
        )
    _require_version(scheduler, session.version, "--kube-version says")
    target = Target(version, "/etc/kubernetes/schedpatch", None)
    before, after = compose(target, Base(), ()), compose(target, Base(), given.standalone())
    # With no node, there is no kubeconfig to miss.
    findings = [each for each in after.findings if each not in before.findings]
    path = scheduler.path
    return SetupPair(_setup(path, version, before, {}), _setup(path, version, after, {}), findings)


def of_node(session: Session, wiring: Wiring, given: PatchInput) -> SetupPair:
    node, state, version = wiring.node, session.store.state(), wiring.node.known_version()
    if session.scheduler:
        _require_version(session.scheduler, version, "the config is for")
    try:
        path = binary.find(wiring, node.image, session.scheduler, state.scheduler)
    except NoBinary as reason:
        message = f"there is no scheduler binary to borrow: {reason}"
        raise refusal("no-scheduler", message, remedy=how_to_get(version)) from None
    before = _setup(path, version, in_force.rendering(wiring, node.flags, node.image), node.flags)
    is_given = given.patches or given.settings or given.prune
    desired = requests.apply(given).desired_state(wiring, state) if is_given else None
    rendering = make_plan(session, wiring, state, desired).rendering if desired else None
    if rendering is None:
        return SetupPair(before, before, [])
    findings = list(rendering.findings)
    if session.scheduler is None and (image := rendering.needs.image) and image.ref != node.image:
        message = f"the running scheduler is simulated, and not the one in {image.ref}"
        findings.append(Finding("warning", "left-out", message, remedy="Give its binary with --scheduler."))
    return SetupPair(before, _setup(path, version, rendering, node.base_flags), findings)


def of_record(session: Session, published: Published, given: PatchInput) -> SetupPair:
    """Return the config that a node's agent has published, and the same with the patches given."""
    recorded = published.ingredients()
    target, version = recorded.target, recorded.target.version
    if session.scheduler is None:
        message = f"this needs a kube-scheduler {version} on this machine"
        raise refusal("no-scheduler", message, remedy=how_to_get(version))
    _require_version(session.scheduler, version, "the cluster has")
    path, running = session.scheduler.path, recorded.running
    before = _setup(path, version, compose(running, recorded.running_files, ()), dict(running.flags))
    if not (given.patches or given.settings or given.prune):
        return SetupPair(before, before, published.findings)
    kept = (each for each in recorded.patches if not (given.prune and each.owner == "cli"))
    merged = {each.name: each for each in (*kept, *given.patches)}
    after = compose(
        target, recorded.base, requests.by_name(with_settings(list(merged.values()), given.settings))
    )
    known = compose(target, recorded.base, recorded.patches).findings
    new = (each for each in after.findings if each not in known and each.code != "kubeconfig")
    findings = [*published.findings, *new]
    return SetupPair(before, _setup(path, version, after, dict(target.flags)), findings)


def _setup(path: str, version: KubeVersion, rendering: Rendering, flags: dict[str, str]) -> SchedulerSetup:
    if CONFIG_FILE not in rendering.files:
        message = f"the scheduler of Kubernetes {version} is too old to simulate"
        raise refusal("no-scheduler", message, remedy="Use a later one.")
    return SchedulerSetup.without_extenders(path, version, rendering, flags)


def _require_version(scheduler: Binary, expected: KubeVersion | None, expected_by: str) -> None:
    if expected and not scheduler.suits(expected):
        message = f"the scheduler is {scheduler.version}, but {expected_by} 1.{expected.minor}"
        raise refusal("bad-scheduler", message, remedy=how_to_get(expected))
