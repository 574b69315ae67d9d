"""The planned change, as a check receives it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from schedpatch.cluster.connect import Connect
from schedpatch.config.tables.versions import same_image
from schedpatch.model import CONFIG_FILE, KubeVersion, Plan, Rendering, Source, State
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
    """The scheduler's health before the change, or None when offline."""
    connect: Connect
    given_version: KubeVersion | None
    dry_run: bool
    always_proves: bool
    """Whether to verify the scheduler even if nothing is to be restarted."""
    progress: Callable[[str], None]
    stop: threading.Event

    # The conditions under which a check runs. An offline run restarts nothing.

    def restarts(self) -> bool:
        return self.plan.restart and self.health is not None

    def restarts_with_config(self) -> bool:
        return self.restarts() and self.plan.rendering is not None

    def restarts_unless_uninstalling(self) -> bool:
        """Return whether it restarts onto a new config, or with no edits at all, as `restart` does."""
        return self.restarts_with_config() or (self.restarts() and not self.plan.edits)

    def writes_config(self) -> bool:
        return self.plan.restart and self.plan.rendering is not None

    def needs_proof(self) -> bool:
        return self.restarts() or bool(self.always_proves and self.health and self.plan.rendering)

    def removes_config(self) -> bool:
        return self.plan.restart and self.plan.rendering is None

    @property
    def rendering(self) -> Rendering:
        assert self.plan.rendering, "the check needs when=Proposal.writes_config"
        return self.plan.rendering

    @property
    def config(self) -> Source:
        return Source("", self.rendering.files.get(CONFIG_FILE, ""))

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
            if self.wiring.supervisor.traits.restarts_api_server:
                raise SimulationUnavailable(f"{node.distro} has no scheduler binary to ask")
            raise SimulationUnavailable("no scheduler is running")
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
        pairs = zip(rendering.extenders, (each["urlPrefix"] for each in extenders), strict=True)
        direct = (urlsplit(url).hostname or "" for old, url in pairs if url != old.get("urlPrefix", ""))
        proxies["NO_PROXY"] = ",".join((proxies.get("NO_PROXY", ""), *direct))
        return SchedulerSetup(
            binary, self.wiring.node.known_version(), rendering, flags, extenders, proxies, self.client.roots
        )
