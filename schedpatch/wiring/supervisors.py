"""A supervisor from a journal's facts alone."""

from schedpatch.host.root import Host
from schedpatch.model import Supervision
from schedpatch.wiring.protocol import Supervisor
from schedpatch.wiring.service.supervisor import INIT_SYSTEMS
from schedpatch.wiring.staticpod.pod import Pod
from schedpatch.wiring.staticpod.supervisor import PodSupervisor


def reopen(host: Host, supervision: Supervision) -> Supervisor:
    if supervision.by == "kubelet":
        manifest = supervision.target
        return PodSupervisor(host, supervision, Pod.parse(host.read(manifest), manifest))
    return INIT_SYSTEMS[supervision.by](host, supervision)
