"""Good and fatal patches among leader changes, lost agents and API errors, on three nodes with the chart.

Whatever mends the cluster is done with kubectl. Shells on the nodes only break it, and look at it.
"""

import os
import random
import time

import pytest

from tests.lab import wait_until
from tests.support import outages, resources
from tests.support.outages import BINDER, MANDATORY, PATIENCE, PORT

SEED = int(os.environ.get("SCHEDPATCH_SEED", "1"))
ROUNDS = int(os.environ.get("SCHEDPATCH_ROUNDS", "3"))


def good_patch(cluster, chance, disturb):
    cluster.on_each(lambda node: node.start_extender(PORT))
    resources.apply(
        cluster, mine=chance.choice([BINDER, {"scoring": "pack"}, {"extender": {"preset": "csi"}}])
    )
    disturb()
    disturb()
    resources.wait(cluster, "mine", timeout=2 * PATIENCE)


def binder_that_cannot_bind(cluster, chance, disturb):
    cluster.on_each(lambda node: node.start_extender(PORT, "cannot-bind"))
    resources.apply(cluster, mine=BINDER)
    disturb()

    def is_blamed():  # Until a scheduler that was ended is back, that is the reason given.
        return "pods/binding is forbidden" in resources.wait(cluster, "mine", "Degraded", PATIENCE)["message"]

    wait_until(is_blamed, "the binder to be refused", PATIENCE, interval=2)


def filter_that_fails_only_where_it_leads(cluster, chance, disturb):
    """It passes every rehearsal, so the followers take it. It fails on the leader's canary."""
    cluster.on_each(lambda node: node.start_extender(PORT, "500", only="schedpatch-canary"))
    resources.apply(cluster, mine=MANDATORY)
    disturb(keeping_the_leader=True)

    def is_rolled_back():
        nodes = resources.get(cluster, "mine").get("status", {}).get("nodes", ())
        return "RolledBack" in (each["state"] for each in nodes)

    wait_until(is_rolled_back, "a rollback", 2 * PATIENCE, interval=2)
    outages.await_unpatched(cluster)
    assert resources.wait(cluster, "mine", "Ready=False", timeout=0)


def extender_that_fails_later(cluster, chance, disturb):
    cluster.on_each(lambda node: node.start_extender(PORT))
    spec, mode = chance.choice([(MANDATORY, None), (MANDATORY, "no-nodes"), (BINDER, "cannot-bind")])
    resources.apply(cluster, mine=spec)
    resources.wait(cluster, "mine", timeout=PATIENCE)

    cluster.on_each(lambda node: node.start_extender(PORT, mode) if mode else node.stop_extender(PORT))
    with outages.waiting_pod(cluster) as is_bound:
        outages.await_red(cluster, "mine")
        disturb()
        outages.await_red(cluster, "mine")
        assert not is_bound()
        disturb()
        cluster.kubectl("delete", "schedulerpatch/mine")
        wait_until(is_bound, "the pod that waited", PATIENCE, interval=1)
    outages.await_unpatched(cluster)


def move_the_lead(cluster, chance):
    outages.end_scheduler(cluster.leader())


def kill_an_agent(cluster, chance):
    outages.signal_agent(chance.choice(cluster.nodes), "KILL")


def delete_the_leaders_agent(cluster, chance):
    outages.delete_agent_pod(cluster, cluster.leader())


def lose_an_agent(cluster, chance):
    outages.lose_agent_pod(cluster, chance.choice(cluster.nodes))


def fail_the_api(cluster, chance):
    with outages.api_errors(cluster):
        time.sleep(chance.uniform(2, 12))


PATCHES = [
    extender_that_fails_later,
    filter_that_fails_only_where_it_leads,
    good_patch,
    binder_that_cannot_bind,
]
DISTURBANCES = [move_the_lead, kill_an_agent, delete_the_leaders_agent, lose_an_agent, fail_the_api]


@pytest.fixture(scope="module")
def deck():
    """Disturbances are dealt from a shuffled deck, so that even a short run has them all."""
    return []


@pytest.mark.parametrize("number", range(ROUNDS))
def test_after_each_round_every_scheduler_binds_a_pod(cluster, deck, number):
    chance = random.Random(f"{SEED}/{number}")
    patch = PATCHES[number] if number < len(PATCHES) else chance.choice(PATCHES)

    def disturb(keeping_the_leader=False):
        if not set(deck) - {move_the_lead}:
            deck.extend(chance.sample(DISTURBANCES, len(DISTURBANCES)))
        disturbance = next(each for each in deck if not (keeping_the_leader and each is move_the_lead))
        deck.remove(disturbance)
        time.sleep(chance.uniform(0, 10))
        print(f"{time.strftime('%T')} {patch.__name__}: {disturbance.__name__}")
        disturbance(cluster, chance)

    outages.install_chart(cluster)
    try:
        patch(cluster, chance, disturb)
        outages.bind_under_each_scheduler(cluster)
    finally:
        print(outages.agent_logs(cluster))  # pytest shows it only for a test that failed.
        cluster.kubectl("delete", "schedulerpatches", "--all")
