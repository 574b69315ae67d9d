"""SchedulerPatches on a lab node or cluster, as their authors see them through kubectl."""

import json

from tests.lab.errors import LabError, wait_until
from tests.lab.sandbox import CHECKOUT

CRD = CHECKOUT / "packaging/helm/schedpatch/crds/schedulerpatches.yaml"
HEAD = {"apiVersion": "schedpatch.io/v1alpha1", "kind": "SchedulerPatch"}


def install_crd(cluster):
    cluster.kubectl("apply", "--filename=-", input=CRD.read_text())
    cluster.kubectl("wait", "--for=condition=Established", "crd/schedulerpatches.schedpatch.io")


def apply(cluster, **specs):
    """With one command, in the order given."""
    items = [HEAD | {"metadata": {"name": name}, "spec": spec} for name, spec in specs.items()]
    listed = {"apiVersion": "v1", "kind": "List", "items": items}
    cluster.kubectl("apply", "--filename=-", input=json.dumps(listed))


def get(cluster, name):
    return json.loads(cluster.kubectl("get", "schedulerpatch", name, "--output=json").stdout)


def wait(cluster, name, condition="Ready", timeout=240):
    """`condition` is as `kubectl wait` takes it. Returns it as it stands in the status."""
    command = ("wait", f"schedulerpatch/{name}", f"--for=condition={condition}", f"--timeout={timeout}s")
    waited = cluster.kubectl(*command, check=False, timeout=timeout + 60)
    status = get(cluster, name).get("status")
    if waited.returncode:
        raise LabError(f"{name} is not {condition} after {timeout} s: {json.dumps(status, indent=1)}")
    return next(each for each in status["conditions"] if each["type"] == condition.partition("=")[0])


def wait_for_states(cluster, name, *states):
    """Until its nodes have these states, in any order."""

    def reached():
        nodes = get(cluster, name).get("status", {}).get("nodes", ())
        return sorted(each["state"] for each in nodes) == sorted(states)

    wait_until(reached, f"{name} to be {states}", 120, interval=1)


def events(cluster, reason):
    selector = f"--field-selector=source=schedpatch,reason={reason}"
    return json.loads(cluster.kubectl("get", "events", selector, "--output=json").stdout)["items"]
