"""Leader election among a fake node's schedulers, with client-go's timing."""

from schedpatch.host.http import Reply
from tests.support.fakes.scheduler import Scheduler

LEASE_SECONDS = 15


class FakeElection:
    def __init__(self, node):
        self.releases = True
        """Whether a scheduler that is told to stop gives its lease up."""
        self.longest_gap = 0
        """For how long, at most, no living scheduler has held the lease."""
        self._node, self._first_try, self._next_try, self._led_at = node, {}, {}, node.clock.now
        self._give(node.scheduler)
        node.clock.on_tick(self._tick)

    @property
    def holder(self):
        return self._node.api.objects["leases"]["kube-scheduler"]["spec"]["holderIdentity"]

    @property
    def leader(self):
        """The living scheduler of this node that holds the lease."""
        return next((each for each in self._running() if self.holder == self._identity(each)), None)

    def metrics(self, scheduler):
        if not scheduler.is_campaigning:
            return Reply(200, b"")
        leads = self.holder == self._identity(scheduler)
        return Reply(200, b'leader_election_master_status{name="kube-scheduler"} %d\n' % leads)

    def stopped(self, scheduler):
        if self.releases and self.holder == self._identity(scheduler):
            self._give(None)

    def _tick(self):
        now = self._node.clock.now
        if not self.leader:
            self.longest_gap = max(self.longest_gap, now - self._led_at)
        if self.holder and not self.holder.startswith(f"{self._node.name}_"):
            return  # The test has given it to another node, or let it lapse.
        for each in self._running():
            if each.is_campaigning and now >= self._next_try.get(each, 0):
                self._next_try[each] = now + (0.1 if each.is_standby else 4)
                # Each counts from when it first saw the lease, and ignores the time in it.
                unrenewed_since = max(self._led_at, self._first_try.setdefault(each, now))
                if not self.holder or now - unrenewed_since > LEASE_SECONDS:
                    self._give(each)
            if self.holder == self._identity(each):
                self._led_at = now

    def _running(self):
        return self._node.system.running(Scheduler)

    def _give(self, scheduler):
        self._node.api.lease("kube-scheduler", self._identity(scheduler) if scheduler else "")

    def _identity(self, scheduler):
        return f"{self._node.name}_{scheduler.pid}"
