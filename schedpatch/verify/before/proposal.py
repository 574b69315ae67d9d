"""What a check is given."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from schedpatch.cluster.connect import Connect
from schedpatch.config.tables.versions import same_image
from schedpatch.model import KubeVersion, Plan, Rendering, State
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.verify import client
from schedpatch.verify.client import Client
from schedpatch.verify.health import Health
from schedpatch.wiring.protocol import Wiring
from schedpatch.wiring.staticpod.program import running_version


@dataclass(frozen=True)
class Proposal:
    wiring: Wiring
    state: State
    plan: Plan
    health: Health | None
    """None when offline."""
    connect: Connect
    given_version: KubeVersion | None
    dry_run: bool
    always_proves: bool
    """Whether to look for proof even if nothing is to be restarted."""
    progress: Callable[[str], None]
    stop: threading.Event

    def restarts(self) -> bool:
        return self.plan.restart and self.health is not None

    def reconfigures(self) -> bool:
        return self.restarts() and self.plan.rendering is not None

    def starts_anew(self) -> bool:
        """Any restart but an uninstall's, which nothing of this kind may stop."""
        return self.reconfigures() or (self.restarts() and not self.plan.edits)

    def configures(self) -> bool:
        return self.plan.restart and self.plan.rendering is not None

    def needs_proof(self) -> bool:
        return self.restarts() or (
            self.always_proves and self.health is not None and self.plan.rendering is not None
        )

    def removes(self) -> bool:
        return self.plan.restart and self.plan.rendering is None

    @property
    def rendering(self) -> Rendering:
        assert self.plan.rendering, "only a check that runs when the plan reconfigures may ask"
        return self.plan.rendering

    @cached_property
    def client(self) -> Client:
        needs, instance = self.plan.goal.needs, self.health.instance if self.health else None
        cluster_dns = self.wiring.node.cluster_dns or bool(needs and needs.cluster_dns)
        return client.of(self.wiring, instance, self.connect, cluster_dns, needs)

    @cached_property
    def binary(self) -> str:
        """The plan's scheduler binary. Raises `SimulationUnavailable` unless it is the one running now."""
        node, needs, program = self.wiring.node, self.plan.goal.needs, self.wiring.program
        if (binary := program.binary()) is None:
            is_embedded = self.wiring.supervisor.traits.restarts_api_server
            raise SimulationUnavailable(
                f"{node.distro} has no scheduler binary to ask" if is_embedded else "none is running"
            )
        if not same_image(needs.image.ref if needs and needs.image else node.base_image, node.image):
            raise SimulationUnavailable("the image changes")
        if node.version is None:
            raise SimulationUnavailable("its version is not known")
        if (running := running_version(program)) and running.minor != node.version.minor:
            raise SimulationUnavailable(f"the running one is {running}")
        return binary

    def setup(self, rendering: Rendering, flags: dict[str, str]) -> SchedulerSetup:
        binary, proxies = self.binary, dict(self.client.proxies)
        extenders = [self.client.self_contained(each) for each in rendering.extenders]
        # A name that is exempt from the proxy may have become an address.
        pairs = zip(rendering.extenders, extenders, strict=True)
        direct = (
            urlsplit(new["urlPrefix"]).hostname or ""
            for old, new in pairs
            if new["urlPrefix"] != old.get("urlPrefix", "")
        )
        proxies["NO_PROXY"] = ",".join((proxies.get("NO_PROXY", ""), *direct))
        return SchedulerSetup(
            binary, self.wiring.node.known_version(), rendering, flags, extenders, proxies, self.client.roots
        )
