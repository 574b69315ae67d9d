"""A cluster installed from binaries, whose scheduler is a systemd unit with its flags inline or in a file."""

from functools import partial

from schedpatch.host import Host
from schedpatch.model import Finding, KubeVersion, Target
from schedpatch.wiring.protocol import Detection, Distro
from schedpatch.wiring.service import services
from schedpatch.wiring.service.wiring import SchedulerService, Unit, supervisor_for

NAME = "plain-unit"
CONFIG_DIR = "/etc/kubernetes/schedpatch"
PERSISTENCE_NOTE = (
    "An installer that rewrites the unit undoes this; the agent or schedpatch-repair.service re-applies."
)
ADMIN_KUBECONFIGS = (
    "/etc/kubernetes/admin.conf",
    "/etc/kubernetes/admin.kubeconfig",
    "/var/lib/kubernetes/admin.kubeconfig",
    "/root/admin.kubeconfig",
    "/root/.kube/config",
)


def detect(host: Host) -> Detection | None:
    units = [each for each in services.matching(host, "*scheduler*") if each.init == "systemd"]
    found = [each for each in units if services.is_scheduler(each.argv) or each.name == "kube-scheduler"]
    if not found:
        return None
    # Any other is taken for a second scheduler.
    service = next((each for each in found if each.name == "kube-scheduler"), found[0])
    running = supervisor_for(host, service).why_cannot_restart() is None
    if not services.is_scheduler(service.argv):
        message = "does not run kube-scheduler directly, so its flags cannot be edited safely"
        remedy = "Have ExecStart name the binary itself."
        wrapped = Finding("error", "unsupported", message, service.file, remedy)
        return Detection(NAME, (service.file,), running, wrapped, secondary=True)
    unit = Unit(NAME, service, CONFIG_DIR, PERSISTENCE_NOTE, ADMIN_KUBECONFIGS)
    return Detection(NAME, (service.file,), running, partial(SchedulerService, host, unit), secondary=True)


def target(version: KubeVersion) -> Target:
    return Target(version, CONFIG_DIR, "/etc/kubernetes/scheduler.conf", {"leader-elect": "true"})


DISTRO = Distro((NAME,), detect, target)
