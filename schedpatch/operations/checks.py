"""Everything that is checked before a change. Nothing here touches the node."""

from __future__ import annotations

import contextlib
import os
import posixpath
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from schedpatch.cluster.members import ApiError
from schedpatch.config import references, urls
from schedpatch.config.access import stock_rules
from schedpatch.config.versions import version_in_image
from schedpatch.host import http, kubeconfig
from schedpatch.host.root import Host
from schedpatch.model import CONFIG_FILE, Edit, Finding, KubeVersion, Plan, Rendering, Rule, Source, errors_in
from schedpatch.operations.session import Session
from schedpatch.verify import access, extenders, faults, oracle
from schedpatch.verify.health import Health
from schedpatch.wiring.protocol import Wiring

BETWEEN_PODS_SECONDS = 30
"""After somebody else's edit, such as an upgrade's, there is no scheduler for up to 20 s."""


@dataclass(frozen=True)
class Preflight:
    session: Session
    wiring: Wiring
    plan: Plan
    health: Health | None
    dry_run: bool

    def stages(self) -> Iterator[list[Finding]]:
        """Quick ones first, so that a refusal does not wait for a probe."""
        yield [*self.plan.findings, *unwritable(self.session.host, self.plan.edits), *self._wrong_version()]
        if self.plan.rendering is None and self.plan.restart:
            yield self._broken_base()
        if not (self.health and self.plan.restart):
            return
        supervisor, rendering = self.wiring.supervisor, self.plan.rendering
        yield [*filter(None, [supervisor.absence()]), *supervisor.risks()]
        if rendering is None:
            return
        yield self._already_broken(self.health)
        self.session.progress("Checking the config")
        yield self._verdict(rendering)
        yield self._extenders(rendering) + self._access(rendering)
        if (image := rendering.needs.image) and image.ref != self.wiring.node.image:
            self.session.progress(f"Fetching {image.ref}")
            yield supervisor.fetch_image(image.ref, self.session.stop, pull=not self.dry_run)

    def _wrong_version(self) -> list[Finding]:
        given, actual = self.session.version, version_in_image(self.wiring.node.own_image or "")
        if self.dry_run or not (self.plan.rendering and given and actual) or given.minor == actual.minor:
            return []
        message = f"--kube-version says {given}, but the scheduler's image is {actual}"
        return [Finding("error", "wrong-version", message, remedy="Leave it out.", forceable=True)]

    def _broken_base(self) -> list[Finding]:
        remedy = "`schedpatch rollback` brings schedpatch's config back."
        return [
            Finding(
                "warning",
                "base-broken",
                f"without schedpatch the scheduler will not start: {fault}",
                remedy=remedy,
            )
            for fault in faults.in_base(self.session.host, self.wiring)[:1]
        ]

    def _already_broken(self, health: Health) -> list[Finding]:
        if not health.problem:
            return []
        message = f"the scheduler is already unhealthy: {health.problem}"
        if self._is_between_pods():
            return [Finding("note", "between-pods", "the scheduler is still starting from its new manifest")]
        # Any fault in the files that the plan would keep has been refused by now.
        if mended := errors_in(faults.in_files(self.session.host, self.wiring)):
            return [Finding("note", "repairs", f"{message}. This change removes the cause: {mended[0]}")]
        remedy = "Run `schedpatch doctor` to find out why."
        return [Finding("error", "already-broken", message, remedy=remedy, forceable=True)]

    def _is_between_pods(self) -> bool:
        manifests = (
            self.session.host.stat(edit.path) for edit in self.wiring.supervisor.touched_by_restart()
        )
        return any(found and time.time() - found.st_mtime < BETWEEN_PODS_SECONDS for found in manifests)

    def _verdict(self, rendering: Rendering) -> list[Finding]:
        node, supervisor = self.wiring.node, self.wiring.supervisor
        version = node.known_version()
        if (binary := supervisor.binary()) is None:
            inside = supervisor.restarts_api_server
            return [oracle.not_judged(f"{node.distro} has none to ask" if inside else "none is running")]
        if (rendering.needs.image.ref if rendering.needs.image else node.own_image) != node.image:
            return [oracle.not_judged("the image changes")]
        if (running := oracle.version_of(binary)) and running.minor != version.minor:
            if self.session.version and not self.dry_run:
                message = f"--kube-version says {version}, but the running scheduler is {running}"
                return [Finding("error", "wrong-version", message, remedy="Leave it out.", forceable=True)]
            return [oracle.not_judged(f"the running one is {running}")]
        flags = {
            name: value
            for name, value in (node.own_flags | rendering.needs.flags).items()
            if value is not None
        }
        return oracle.judge(
            binary,
            version,
            rendering,
            flags,
            lambda path: self.session.host.path(self.wiring.host_path(path) or path),
        )

    def _extenders(self, rendering: Rendering) -> list[Finding]:
        in_use = {
            each.get("urlPrefix")
            for each in extenders_in_use(self.session.host, self.wiring)
            if extenders.blocks_every_pod(each)
        }
        return [
            # One that already stands in the way is not this change's doing.
            replace(finding, severity="warning") if extender.get("urlPrefix") in in_use else finding
            for extender, finding in probe_extenders(
                self.session,
                self.wiring,
                rendering.extenders,
                rendering.needs.cluster_dns or self.wiring.node.cluster_dns,
            )
        ]

    def _access(self, rendering: Rendering) -> list[Finding]:
        config = Source("", rendering.files.get(CONFIG_FILE, ""))
        # An upgrade brings the rules that its own scheduler needs.
        version = None if self.dry_run and self.session.version else self.wiring.node.version
        try:
            api = scheduler_access(self.session.host, self.wiring, config)
            return access_findings(api, version, rendering.rules)
        except http.Unreachable as error:
            return [
                Finding(
                    "warning",
                    "api-unreachable",
                    f"the scheduler's access was not checked: the API server could not be asked ({error})",
                )
            ]


def active_config(host: Host, wiring: Wiring) -> Source | None:
    path = wiring.node.flags.get("config")
    return host.source(wiring.host_path(path) or path) if path else None


def extenders_in_use(host: Host, wiring: Wiring) -> list[extenders.Extender]:
    node, config = wiring.node, active_config(host, wiring)
    policy = references.policy_location(node.version, node.flags, config) if node.version else None
    source = host.source(wiring.host_path(policy.path) or policy.path) if policy and policy.path else config
    return references.extenders_in(source) if source else []


def scheduler_access(host: Host, wiring: Wiring, config: Source | None = None) -> access.SchedulerAccess:
    config = config or active_config(host, wiring)
    path = (config and references.kubeconfig_in(config)) or wiring.node.flags.get("kubeconfig")
    return access.SchedulerAccess(kubeconfig.read(host, wiring.host_path(path) or path) if path else None)


def access_findings(
    api: access.SchedulerAccess, version: KubeVersion | None, rules: Sequence[Rule]
) -> list[Finding]:
    findings = access.as_findings(api.missing([*(stock_rules(version) if version else ()), *rules]))
    for rule in api.missing_crds(rules):
        message = (
            f"{rule.plugin} needs the CRD {rule.resource}.{rule.group} ({rule.crd_version}), which is "
            "not installed"
        )
        remedy = "Install it from the scheduler-plugins release that the image is from."
        findings.append(Finding("error", "crd-missing", message, remedy=remedy, forceable=True))
    return findings


def probe_extenders(
    session: Session, wiring: Wiring, wanted: Sequence[extenders.Extender], cluster_dns: bool
) -> list[tuple[extenders.Extender, Finding]]:
    def read(path: str) -> bytes | None:
        return session.host.read(wiring.host_path(path) or path)

    resolve: Callable[[str], str] = cache(
        lambda name: _service_address(session, wiring, name) if cluster_dns else name
    )
    for extender in wanted:  # Ahead of the probes, whose time limit a first API call would use up.
        with contextlib.suppress(http.Unreachable, ValueError):
            resolve(extenders.host_of(extender))
    problems = extenders.Prober(read, resolve).problems(wanted)
    return [
        (each, extenders.as_finding(each, problem))
        for each, problem in zip(wanted, problems, strict=True)
        if problem
    ]


def _service_address(session: Session, wiring: Wiring, name: str) -> str:
    """The node's resolver knows no Service names, so the API server stands in for cluster DNS."""
    if not urls.names_a_service(f"http://{name}"):
        return name
    service, namespace = (*name.split("."), "kube-system")[:2]
    try:
        with session.api(wiring.node) as api:
            address = api.service_address(service, namespace)
    except ApiError as error:
        raise http.Unreachable(f"{name} could not be looked up: {error}") from error
    if address in (None, "None"):
        raise http.Unreachable(f"{name} does not resolve: no Service {namespace}/{service} has a cluster IP")
    return f"[{address}]" if ":" in str(address) else str(address)


def unwritable(host: Host, edits: Sequence[Edit]) -> list[Finding]:
    findings = []
    for edit in edits:
        folder = posixpath.dirname(edit.path)
        while not host.exists(folder):
            folder = posixpath.dirname(folder)
        if host.is_dir(edit.path):
            findings.append(Finding("error", "unwritable", "is a directory", edit.path, "Remove it."))
        elif not host.is_dir(folder):
            findings.append(Finding("error", "unwritable", "is not a directory", folder, "Move it away."))
        elif not os.access(host.path(folder), os.W_OK):
            findings.append(Finding("error", "unwritable", "is read-only", folder, writable_remedy(folder)))
        elif os.geteuid() == 0 and edit.before is not None and not os.access(host.path(edit.path), os.W_OK):
            findings.append(
                Finding("error", "unwritable", "is immutable", edit.path, writable_remedy(edit.path))
            )
    return findings


def writable_remedy(path: str) -> str:
    if os.geteuid():
        return "Run schedpatch with sudo."
    return f"Make it writable: look at `lsattr -d {path}`, `df {path}` and how it is mounted."
