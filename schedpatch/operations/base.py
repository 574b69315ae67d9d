"""Reading the base: what configured the scheduler before schedpatch. It is read afresh for every plan."""

from __future__ import annotations

from dataclasses import dataclass, field

from schedpatch.cluster.members import ApiError
from schedpatch.config import references
from schedpatch.model import Base, Finding, Source, Target
from schedpatch.operations.session import Session
from schedpatch.wiring.protocol import Wiring

POLICY_KEY = "policy.cfg"


@dataclass
class Footing:
    """Everything on the node that a config is composed from."""

    session: Session
    wiring: Wiring
    paths: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def base(self) -> Base:
        node = self.wiring.node
        config = self._file(node.own_flags.get("config"))
        location = references.policy_location(node.known_version(), node.own_flags, config)
        if location and location.configmap:
            return Base(config, self._configmap(location.namespace or "kube-system", location.configmap))
        return Base(config, self._file(location.path if location else None))

    def target(self, base: Base) -> Target:
        node = self.wiring.node
        in_base = references.kubeconfig_in(base.config) if base.config else None
        choices = [in_base, node.own_flags.get("kubeconfig"), node.own_flags.get("authentication-kubeconfig")]
        named = [path for path in choices if path]
        usable = (
            p for p in named if (on_host := self.wiring.host_path(p)) and self.session.host.is_file(on_host)
        )
        kubeconfig = next(usable, None) or choices[1] or in_base
        return Target(node.known_version(), node.config_dir, kubeconfig, node.own_flags, node.own_image)

    def _file(self, path: str | None) -> Source | None:
        if not path or path in self.wiring.node.own_files:
            return None
        # A file that was never mounted is still the one that was meant.
        on_host = self.wiring.host_path(path) or path
        self.paths.append(on_host)
        source = self.session.host.source(on_host)
        if source is None:
            self._missing("is the scheduler's base configuration, and is not a file", on_host, "Put it back.")
        return source

    def _configmap(self, namespace: str, name: str) -> Source | None:
        where = f"ConfigMap {namespace}/{name}"
        problem = "an offline run does not ask the API server"
        if self.session.host.live:
            try:
                with self.session.api(self.wiring.node) as api:
                    data = api.configmap(name, namespace)
                if data and POLICY_KEY in data:
                    return Source(where, data[POLICY_KEY])
                problem = "it does not exist" if data is None else f"it has no {POLICY_KEY}"
            except ApiError as error:
                problem = str(error)
        remedy = f"Make it reachable, or save its {POLICY_KEY} and run: schedpatch apply -f FILE --force"
        self._missing(f"holds the scheduler's Policy, and cannot be read: {problem}", where, remedy)
        return None

    def _missing(self, message: str, where: str, remedy: str) -> None:
        self.findings.append(Finding("error", "base-missing", message, where, remedy, forceable=True))
