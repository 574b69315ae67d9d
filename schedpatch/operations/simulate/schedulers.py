"""The two schedulers that a simulation compares: one binary, with the config before and after."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from schedpatch.config.compose import compose
from schedpatch.config.documents import references
from schedpatch.host import sandbox
from schedpatch.model import Base, Finding, KubeVersion, Refused, Rendering, Source, Target, refusal
from schedpatch.model.node import CONFIG_FILE
from schedpatch.operations import requests
from schedpatch.operations.change.planning import make_plan
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.session import Session
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.verify import in_force
from schedpatch.wiring.protocol import Wiring

GIVE_SCHEDULER = "Give --scheduler a kube-scheduler binary of the cluster's Kubernetes version."
HELP_SECONDS = 10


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


def stock(session: Session, given: PatchInput, scheduler: str | None) -> SetupPair:
    if scheduler is None:
        raise refusal("no-scheduler", "needs a scheduler to run", where="--snapshot", remedy=GIVE_SCHEDULER)
    binary = _find_scheduler(scheduler)
    version = _version(binary, session.version, "--kube-version says")
    target = Target(version, "/etc/kubernetes/schedpatch", None)
    before, after = compose(target, Base(), ()), compose(target, Base(), given.standalone())
    # With no node, there is no kubeconfig to miss.
    findings = [each for each in after.findings if each not in before.findings]
    return SetupPair(_setup(binary, version, before, {}), _setup(binary, version, after, {}), findings)


def of_node(session: Session, wiring: Wiring, given: PatchInput, scheduler: str | None) -> SetupPair:
    node, state = wiring.node, session.store.state()
    binary = wiring.program.binary() if scheduler is None else _find_scheduler(scheduler)
    if binary is None:
        message = f"this {node.distro} node runs no scheduler binary that could be borrowed"
        raise refusal("no-scheduler", message, remedy=GIVE_SCHEDULER)
    version = _version(binary, node.known_version(), "the config is for")
    current = in_force.rendering(wiring, node.flags, node.image)
    before = _setup(binary, version, current, node.flags)
    desired = requests.apply(given).desired_state(wiring, state)
    rendering = make_plan(session, wiring, state, desired).rendering if desired else None
    if rendering is None:
        return SetupPair(before, before, [])
    findings = list(rendering.findings)
    if scheduler is None and (image := rendering.needs.image) and image.ref != node.image:
        message = f"the running scheduler is simulated, and not the one in {image.ref}"
        findings.append(Finding("warning", "left-out", message, remedy="Give its binary with --scheduler."))
    return SetupPair(before, _setup(binary, version, rendering, node.base_flags), findings)


def profiles_of(setup: SchedulerSetup) -> set[str]:
    return set(references.profiles_in(Source(CONFIG_FILE, setup.rendering.files[CONFIG_FILE])))


def _setup(binary: str, version: KubeVersion, rendering: Rendering, flags: dict[str, str]) -> SchedulerSetup:
    """Return a setup with stub extenders, which are never called but keep `ignoredByScheduler` in effect."""
    if CONFIG_FILE not in rendering.files:
        message = f"the scheduler of Kubernetes {version} is too old to simulate"
        raise refusal("no-scheduler", message, remedy="Use a later one.")
    stubs = [
        {"urlPrefix": f"http://extender-{index}.invalid", "managedResources": each["managedResources"]}
        for index, each in enumerate(rendering.extenders)
        if each.get("managedResources")
    ]
    return SchedulerSetup(binary, version, rendering, flags, stubs)


def _find_scheduler(given: str) -> str:
    def refused(message: str, remedy: str = GIVE_SCHEDULER) -> Refused:
        return refusal("bad-scheduler", message, where=given or "--scheduler", remedy=remedy)

    path = given if os.path.lexists(given) else shutil.which(given)
    if path is None or not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a folder it may not enter)
        raise refused("is not a file" if path else "does not exist")
    if not os.access(path, os.R_OK | os.X_OK):
        raise refused("is not executable", f"Run `chmod a+rx {Path(path).name}`.")
    # Every Kubernetes program answers --version alike.
    with sandbox.Sandbox() as box:
        result = box.run(path, ["--help"], HELP_SECONDS)
    if result.status is None:
        remedy = f"{GIVE_SCHEDULER} It must be built for this machine, and executable by all."
        raise refused(result.errors, remedy)
    if "kubernetes scheduler" not in result.output.lower():
        raise refused("is not a kube-scheduler")
    return path


def _version(binary: str, expected: KubeVersion | None, expected_by: str) -> KubeVersion:
    version = sandbox.version_of(binary) or expected
    if version is None:
        message = "does not say which Kubernetes version it is for"
        raise refusal("version-unknown", message, where=binary, remedy="Give that with --kube-version.")
    if expected and expected.minor != version.minor:
        message = f"the scheduler is {version}, but {expected_by} 1.{expected.minor}"
        raise refusal("bad-scheduler", message, remedy="Make --scheduler and --kube-version agree.")
    return version
