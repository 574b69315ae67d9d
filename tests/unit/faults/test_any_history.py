"""Whatever the order of commands, crashes, upgrades and other people's edits, those edits survive.

A twin node gets the same edits and upgrades, and no schedpatch. After a full uninstall the two are equal.
"""

import shutil

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.support.samples import MANIFEST, NODES, STATE
from tests.unit.faults import injection
from tests.unit.faults.nodes import Scene, assert_starts, store_of

UNIT = "/etc/systemd/system/k3s.service"
WIRING = {
    "kubeadm-1.22": MANIFEST,
    "kops": "/etc/kubernetes/manifests/kube-scheduler.manifest",
    "rke2": "/var/lib/rancher/rke2/agent/pod-manifests/kube-scheduler.yaml",
    "k3s": UNIT,
}
UPGRADES = ["kubeadm-1.25", "kubeadm-1.29", "kubeadm-1.34"]
PATCHES = {
    "csi": ("--extender", "csi"),
    "scoring": ("--scoring", "most-allocated"),
    "arg.v": ("--scheduler-arg", "v=7"),
    "arg.bind-address": ("--scheduler-arg", "bind-address=0.0.0.0"),
}
NAMES = st.sampled_from(sorted(PATCHES))


def edit_manifest(text, mark, choice):
    if choice == "annotation":  # Last in the block that holds ours.
        opening = "" if "  annotations:\n" in text else "  annotations:\n"
        return text.replace("\nspec:\n", f"\n{opening}    {mark}: theirs\nspec:\n")
    if choice == "flag":  # Last on the command line, behind ours.
        following = "    command:\n" if "  - args:\n" in text else "    image: "
        return text.replace(following, f"    - --vmodule={mark}=2\n{following}", 1)
    if choice == "mount":
        text = text.replace("  hostNetwork:", f"    - mountPath: /{mark}\n      name: {mark}\n  hostNetwork:")
        return text.replace("\nstatus:", f"\n  - emptyDir: {{}}\n    name: {mark}\nstatus:")
    return text.replace("\nspec:\n", f"\nspec:\n  # {mark}\n")


def edit_unit(text, mark, choice):
    if choice == "flag":
        return text.removesuffix("\n") + f"\t'--kube-scheduler-arg=vmodule={mark}=2' \\\n\n"
    return text.replace("[Service]\n", f"[Service]\n# {mark}\n")


class History(RuleBasedStateMachine):
    def __init__(self, sample, name):
        super().__init__()
        self.node, self.twin, self.file = sample(name), sample(name), WIRING[name]
        self.releases = [name, *UPGRADES] if name.startswith("kubeadm") else [name]
        self.marks = []
        self.applied = [frozenset()]
        """Each set of patch names that has been in force."""

    def run(self, *command, leads_to):
        assert set(self.node.run(*command, "--json").json["patches"]) == leads_to
        if leads_to != self.applied[-1]:
            self.applied.append(frozenset(leads_to))
        if not leads_to:
            assert self.node.snapshot() == self.twin.snapshot()

    @rule(name=NAMES, method=st.sampled_from(["unit", "drop-in"]))
    def apply(self, name, method):
        choice = ("--method", method) if self.file == UNIT else ()
        self.run("apply", *PATCHES[name], *choice, leads_to=self.applied[-1] | {name})

    @precondition(lambda self: self.applied[-1])
    @rule(data=st.data())
    def uninstall_one(self, data):
        name = data.draw(st.sampled_from(sorted(self.applied[-1])))
        self.run("uninstall", name, leads_to=self.applied[-1] - {name})

    @precondition(lambda self: len(self.applied) > 1)
    @rule()
    def rollback(self):
        self.run("rollback", leads_to=self.applied[-2])

    @precondition(lambda self: not store_of(self.node).pending())
    @rule()
    def die_before_the_commit(self):
        scene = Scene(self.node, ("apply", "--spread", "zone"), {}, {})
        injection.killed_before_rename(scene, "/revision.json")

    @rule(choice=st.sampled_from(["comment", "flag", "mount", "annotation"]))
    def edit_by_hand(self, choice):
        self.marks.append(f"theirs-{len(self.marks)}x")
        edit = edit_unit if self.file == UNIT else edit_manifest
        for node in (self.node, self.twin):
            node.write(self.file, edit(node.read(self.file), self.marks[-1], choice))

    @precondition(lambda self: self.applied[-1])
    @rule()
    def upgrade(self):
        """The distro writes its file afresh."""
        self.releases, self.marks = self.releases[1:] or self.releases, []
        for node in (self.node, self.twin):
            node.write(self.file, (NODES / self.releases[0] / self.file[1:]).read_bytes())

    @invariant()
    def their_edits_stand_and_the_scheduler_starts(self):
        assert all(mark in self.node.read(self.file) for mark in self.marks)
        assert_starts(self.node, self.twin.snapshot())

    def teardown(self):
        self.run("uninstall", leads_to=set())
        assert self.node.path(STATE).exists() == bool(store_of(self.node).numbers())
        for node in (self.node, self.twin):
            shutil.rmtree(node.root)


def test_a_uid_comes_back_ahead_of_annotations_that_somebody_added_to_ours(sample):
    history = History(sample, "rke2")
    history.apply("csi", None)
    history.edit_by_hand("annotation")
    history.run("uninstall", leads_to=set())


@pytest.mark.parametrize("name", WIRING)
def test_any_history(sample, name):
    run_state_machine_as_test(
        seed(1)(lambda: History(sample, name)),
        settings=settings(
            max_examples=30 if injection.EXHAUSTIVE else 2,
            stateful_step_count=12,
            database=None,
            phases=[Phase.generate],  # Twelve steps are few enough to read, and shrinking takes minutes.
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
