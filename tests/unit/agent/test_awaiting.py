import structlog

from schedpatch.agent import awaiting
from schedpatch.cluster.members import ApiError, Member, Report


def test_it_waits_through_an_api_restart_until_the_last_node_is_done(monkeypatch):
    answers = [
        Report("in-sync", patches=("csi", "scoring"), agent_patches=("csi",)),
        ApiError("away"),
        None,
        Report("drifted"),
        Report("changing"),
        Report("in-sync", patches=("scoring",)),
    ]

    class Api:
        def members(self):
            if isinstance(answer := answers.pop(0), ApiError):
                raise answer
            return [Member("a", True, True, answer), Member("down", False, False, None)]

        def close(self):
            pass

    monkeypatch.setattr(awaiting.connect, "from_pod", Api)
    monkeypatch.setattr(awaiting.time, "sleep", lambda seconds: None)
    capture = structlog.testing.LogCapture()
    awaiting.retirement(structlog.wrap_logger(None, processors=[capture]))
    assert [entry["event"] for entry in capture.entries] == [
        "waiting for a",
        "waiting for the API server: away",
        "waiting for a",
        "no node has patches of the agent's",
    ]
