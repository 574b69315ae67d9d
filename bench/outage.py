"""How soon an outage shows, and how soon deleting its SchedulerPatch ends it."""

import time

from tests.support import outages, resources
from tests.support.outages import MANDATORY, PORT


def measure(cluster, runs):
    """On a booted cluster with schedpatch installed on every node. It is left with the chart."""
    noticed, ended = [], []
    for _ in range(runs):
        outages.install_chart(cluster)
        cluster.on_each(lambda node: node.start_extender(PORT))
        resources.apply(cluster, mine=MANDATORY)
        resources.wait(cluster, "mine")
        time.sleep(5)  # Past the probe that follows a change, which would notice the extender by itself.
        cluster.on_each(lambda node: node.stop_extender(PORT))
        began = time.monotonic()
        with outages.waiting_pod(cluster):
            resources.wait(cluster, "mine", "Ready=False")
            noticed.append(time.monotonic() - began)
            began = time.monotonic()
            cluster.kubectl("delete", "schedulerpatch/mine")
            cluster.kubectl(
                "wait", "pods", "--all", "--for=jsonpath={.spec.nodeName}", "--timeout=5m", timeout=360
            )
            ended.append(time.monotonic() - began)
    return {"a failing pod to Ready=False (s)": noticed, "kubectl delete to a bound pod (s)": ended}
