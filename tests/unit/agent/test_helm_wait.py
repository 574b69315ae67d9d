import pytest
import structlog

from schedpatch.agent import helm_wait
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.members import Member, Report
from schedpatch.model import Refused
from tests.support.fakes.node import request_for


@pytest.fixture
def logged(monkeypatch):
    """`logged(wait, *answers)` is what it says while node a reports each in turn. It must need them all."""

    def run(wait, *answers):
        left = list(answers)

        class Api:
            def members(self):
                if isinstance(answer := left.pop(0), ApiError):
                    raise answer
                return [Member("a", True, True, answer), Member("down", False, False, None)]

            def close(self):
                pass

        monkeypatch.setattr(helm_wait.connect, "from_pod", Api)
        monkeypatch.setattr(helm_wait.time, "sleep", lambda seconds: None)
        capture = structlog.testing.LogCapture()
        wait(structlog.wrap_logger(None, processors=[capture]))
        assert left == []
        return [entry["event"] for entry in capture.entries]

    return run


def uptake_of(folder, text):
    (folder / "patches.conf").write_text(text)
    return lambda log: helm_wait.until_applied(log, folder)


def test_retirement_waits_through_an_api_restart_until_the_last_node_is_done(logged):
    assert logged(
        helm_wait.until_removed,
        Report("in-sync", patches=("csi", "scoring"), agent_patches=("csi",)),
        ApiError("away"),
        None,
        Report("drifted"),
        Report("changing"),
        Report("in-sync", patches=("scoring",)),
    ) == [
        "waiting for a",
        "waiting for the API server: away",
        "waiting for a",
        "no node has patches of the agent's",
    ]


def test_uptake_waits_for_this_very_input_and_says_why_it_is_refused(logged, tmp_path):
    wanted = request_for(["--extender=csi"]).input
    assert logged(
        uptake_of(tmp_path, "--extender csi"),
        None,
        Report("in-sync", agent_input="earlier", message="it is down", refused=True),
        Report("changing", agent_input=wanted),
        Report("in-sync", agent_input=wanted),
    ) == [
        "waiting for a",
        "waiting for a (it is down)",
        "waiting for a",
        "every agent has taken up the patches",
    ]


def test_uptake_of_no_patches_still_needs_an_agent(logged, tmp_path, monkeypatch):
    monkeypatch.setattr(helm_wait, "UNREPORTED_SECONDS", 0)
    assert logged(uptake_of(tmp_path, ""), None, Report("unpatched"))[0] == "waiting for a"


def test_uptake_of_an_input_that_cannot_be_read_fails_at_once(logged, tmp_path):
    with pytest.raises(Refused, match="most-alocated"):
        logged(uptake_of(tmp_path, "--scoring most-alocated"))
