"""Which Lease the scheduler competes for, if any."""

from types import SimpleNamespace

import pytest

from schedpatch.model import KubeVersion, Source
from schedpatch.verify import election, in_force
from schedpatch.verify.election import Election

FLAGS = {
    "leader-elect": "true",
    "leader-elect-resource-namespace": "ns",
    "leader-elect-resource-name": "flag",
}
CONFIG = "leaderElection: {leaderElect: false, resourceNamespace: other, resourceName: config}"


@pytest.mark.parametrize(
    ("minor", "flags", "config", "expected"),
    [
        (34, {}, None, Election(True, "kube-system", "kube-scheduler")),
        (34, {"leader-elect": "false"}, None, Election(False, "kube-system", "kube-scheduler")),
        (34, {}, CONFIG, Election(False, "other", "config")),
        (34, FLAGS, CONFIG, Election(True, "ns", "flag")),
        (17, FLAGS, CONFIG, Election(False, "other", "config")),
        (17, FLAGS, None, Election(True, "ns", "flag")),
    ],
)
def test_flags_win_over_the_config_where_the_scheduler_lets_them(monkeypatch, minor, flags, config, expected):
    monkeypatch.setattr(in_force, "config", lambda wiring: config and Source("", config))
    node = SimpleNamespace(version=KubeVersion(minor), flags=flags)

    assert election.of(SimpleNamespace(node=node)) == expected


def test_without_an_election_this_host_leads(monkeypatch):
    monkeypatch.setattr(election.socket, "gethostname", lambda: "CP-1")
    api = SimpleNamespace(leading_host=lambda lease, namespace: f"holder of {namespace}/{lease}")

    assert Election(False, "ns", "mine").leader(api) == "cp-1"
    assert Election(True, "ns", "mine").leader(api) == "holder of ns/mine"
