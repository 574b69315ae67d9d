"""Two patches that are easy to tell apart in a config, and short ways to state an outcome."""

import errno

import pytest

from schedpatch.model import Refused
from tests.support.fakes.node import request_for
from tests.support.samples import STATE
from tests.unit.agent.support import SteppedAgent

PACK, PACKS = "--scoring=most-allocated", "MostAllocated"
SPREAD, SPREADS = "--scoring=least-allocated", "LeastAllocated"
HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
IN_STANDBY = "in a standby, before the real scheduler was touched, "
DISK_FULL = OSError(errno.ENOSPC, "No space left on device")
FORBIDDEN = (
    'User "system:kube-scheduler" cannot list resource "widgets" in API group "a.io" at the cluster scope'
)


class Agent(SteppedAgent):
    """On a fake live node."""

    def __init__(self, node, folder, configmap=None, resources=True, restart_interval=0, **choices):
        folder.mkdir(exist_ok=True)
        super().__init__(
            node.session(**choices), folder, restart_interval, configmap=configmap, resources=resources
        )
        self._node = node

    @property
    def report(self):
        return self._node.api.published[-1]

    def run_for(self, seconds):
        """Pass whenever the loop would wake by itself."""
        clock = self._node.clock
        end = clock.now + seconds
        while (delay := self.reconcile()) is not None and clock.now + delay <= end:
            clock.sleep(delay)


def raised(kind, operation, *args, **choices):
    """The error, which is of exactly this kind."""
    with pytest.raises(kind) as caught:
        operation(*args, **choices)
    assert caught.type is kind, caught.value
    return caught.value


def refused(node, *options, **choices):
    """The error, once it is clear that nothing was touched."""
    before, running = node.snapshot(state=True), node.scheduler
    error = raised(Refused, node.apply, *options, **choices)
    assert node.snapshot(state=True) == before and node.scheduler is running
    return error


def codes(outcome):
    return [finding.code for finding in outcome.findings]


def errors(outcome):
    return [finding.code for finding in outcome.findings if finding.severity == "error"]


def remarks(outcome):
    """The codes, less the one that only says which way the restart took."""
    return [code for code in codes(outcome) if code != "no-standby"]


def finding(outcome, code):
    found = [each for each in outcome.findings if each.code == code]
    assert len(found) == 1, outcome.findings
    return found[0]


def recording(number):
    """The event with which a revision's outcome is recorded."""
    return f"write {STATE}/revisions/{number}/revision.json"


def input_of(option):
    """The digest by which nodes name this input to each other."""
    return request_for([option]).input
