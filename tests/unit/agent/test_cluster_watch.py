"""The watches on the API server."""

import contextlib
import threading
from types import SimpleNamespace

import structlog

from schedpatch.agent import cluster_watch
from schedpatch.agent.log import AgentLog


def test_a_watch_that_fails_unexpectedly_is_logged_and_started_again(monkeypatch):
    monkeypatch.setattr(cluster_watch, "retry_delay", lambda lasted: 0)
    failures, woken, capture = [KeyError("conditions")], threading.Event(), structlog.testing.LogCapture()

    def resource_changes():
        if failures:
            raise failures.pop()
        yield
        threading.Event().wait()

    api = SimpleNamespace(resource_changes=resource_changes)
    session = SimpleNamespace(api=lambda node: contextlib.nullcontext(api))
    log = AgentLog(structlog.wrap_logger(None, processors=[capture]))
    watch = cluster_watch.ClusterWatch(session, woken.set, log)
    for other in ("_beat", "_watch_pods"):
        monkeypatch.setattr(watch, other, threading.Event().wait)

    watch.start(SimpleNamespace(node="a node"), {}, resources=True)

    assert woken.wait(30)
    assert [(each["code"], "KeyError" in each["event"]) for each in capture.entries] == [("bug", True)]
