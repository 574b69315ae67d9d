"""The planned change, as a check receives it."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import urlsplit

from schedpatch.cluster.connect import Connect
from schedpatch.model import CONFIG_FILE, KubeVersion, Plan, Refused, Rendering, Source, State
from schedpatch.simulator import binary
from schedpatch.simulator.binary import Binary, NoBinary
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.verify import client, in_force
from schedpatch.verify.client import Client
from schedpatch.verify.harm.comparison import Comparison, Config
from schedpatch.verify.health import Health
from schedpatch.wiring.protocol import Wiring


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
    given_scheduler: Binary | None = None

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
        """The plan's scheduler binary. Raises `NoBinary`."""
        if self.health is None:
            raise NoBinary("an offline run starts no scheduler")
        needs = self.plan.goal.needs
        image = needs.image.ref if needs and needs.image else self.wiring.node.base_image
        return binary.find(self.wiring, image, self.given_scheduler, self.state.scheduler)

    @cached_property
    def candidate(self) -> Rendering:
        """What the scheduler runs afterwards: without patches, its base. Raises `SimulationUnavailable`."""
        node = self.wiring.node
        try:
            return self.plan.rendering or in_force.rendering(self.wiring, node.base_flags, node.base_image)
        except Refused as refused:
            raise SimulationUnavailable(f"the base cannot be read ({refused})") from refused

    @cached_property
    def current(self) -> Rendering | None:
        """The config in force, unless it cannot be read."""
        with contextlib.suppress(Refused):
            return in_force.rendering(self.wiring, self.wiring.node.flags, self.wiring.node.image)
        return None

    @cached_property
    def comparison(self) -> Comparison:
        """The config in force, or else the stock one, and the candidate. Raises `SimulationUnavailable`."""
        candidate, node = self.candidate, self.wiring.node
        version = node.known_version()
        before = (
            Config(version, self.current, node.flags) if self.current else Config.stock(version, node.flags)
        )
        after = Config(version, candidate, node.base_flags)
        return Comparison(
            before, after, lambda: self.binary, self.stop, "with this change, ", self.wiring, self.progress
        )

    def setup(self, rendering: Rendering, flags: dict[str, str]) -> SchedulerSetup:
        path, proxies = self.binary, dict(self.client.proxies)
        extenders = [self.client.self_contained(each) for each in rendering.extenders]
        # A name that is exempt from the proxy may have become an address.
        pairs = zip(rendering.extenders, (each["urlPrefix"] for each in extenders), strict=True)
        direct = (urlsplit(url).hostname or "" for old, url in pairs if url != old.get("urlPrefix", ""))
        proxies["NO_PROXY"] = ",".join((proxies.get("NO_PROXY", ""), *direct))
        return SchedulerSetup(
            path, self.wiring.node.known_version(), rendering, flags, extenders, proxies, self.client.roots
        )
