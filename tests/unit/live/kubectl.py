"""SchedulerPatches and pods on a fake live node, as somebody with kubectl makes and sees them."""

import msgspec

from schedpatch.cluster.pods import Pod
from tests.support.fakes.api import RESOURCES

PACKING, SPREADING = {"scoring": "most-allocated"}, {"scoring": "least-allocated"}
PEER = {"condition": "unpatched"}


def spread(key):
    return {"spread": [{"key": key}]}


def binder(url):
    return {"extender": {"url": url, "settings": {"bindVerb": "bind", "ignorable": False}}}


class Cluster:
    """What somebody with kubectl does and sees."""

    def __init__(self, node, agent):
        self.node, self.agent, self.stored = node, agent, node.api.objects[RESOURCES]

    def apply(self, **specs):
        for name, spec in specs.items():
            self.node.api.apply_resource(name, spec)
        self.agent.run_for(2)

    def delete(self, *names):
        for name in names:
            del self.stored[name]
        self.agent.run_for(2)

    def conditions(self, name):
        return {each["type"]: each for each in self.stored[name]["status"]["conditions"]}

    def standing(self, name):
        """The types of its conditions that are true."""
        return {kind for kind, each in self.conditions(name).items() if each["status"] == "True"}

    def entry(self, name, node="cp-1"):
        return next(each for each in self.stored[name]["status"]["nodes"] if each["name"] == node)

    def peer_says(self, name, state, peer="cp-2", **more):
        own, status = self.entry(name), self.stored[name]["status"]
        entry = {key: own[key] for key in ("digest", "observedGeneration")} | {"name": peer, "state": state}
        status["nodes"] = [each for each in status["nodes"] if each["name"] != peer] + [entry | more]
        self.agent.run_for(2)

    @property
    def patches(self):
        return [name.removeprefix("schedulerpatch/") for name in self.agent.owners]

    @property
    def restarts(self):
        return [each.outcome for each in self.agent.session.store.newest_first() if each.restart][::-1]

    def pend(self, name, message=None, reason="SchedulerError", **spec):
        """A pod that has no node, which the agent's watch sees too. With no message it has not been tried."""
        conditions = [{"type": "PodScheduled", "reason": reason, "message": message}] if message else []
        status, metadata = {"phase": "Pending", "conditions": conditions}, {"namespace": "shop", "uid": name}
        stored = self.node.api.put("pods", name, metadata, spec={"containers": [], **spec}, status=status)
        self.agent.scheduling.pods.update(msgspec.convert(stored, Pod), True)

    def place(self, name):
        self.agent.scheduling.pods.update(
            msgspec.convert(self.node.api.objects["pods"].pop(name), Pod), False
        )

    def watch_for(self, seconds):
        """Let time pass as the agent's loop does: it looks when that is due, and reconciles after news."""
        for _ in range(seconds):
            self.node.clock.sleep(1)
            if self.agent.scheduling.is_due() and self.agent.look():
                self.agent.reconcile()
