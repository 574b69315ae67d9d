"""Wiring for a scheduler that runs inside a server process, as on k3s."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from schedpatch.config.tables import flags
from schedpatch.host import Host
from schedpatch.model import Finding, KubeVersion, LaunchRequirements, Node, Refused
from schedpatch.wiring.protocol import Hints, Rewiring, Wiring, choose_method, require_no_pod
from schedpatch.wiring.rancher import server_edit, unread_settings, unwire_script
from schedpatch.wiring.rancher.server_binary import ServerProgram
from schedpatch.wiring.rancher.server_settings import SCHEDULER_ARG, ServerSettings, as_flag, supervisor_for
from schedpatch.wiring.service import prestart_hook
from schedpatch.wiring.staticpod import kubelet
from schedpatch.wiring.staticpod.wiring import repeated_config

PERSISTENCE_NOTES = {
    "unit": "Running the installer again rewrites the unit; the agent or schedpatch-repair.service "
    "re-applies, or use --method drop-in.",
    "drop-in": "The drop-in survives restarts, upgrades and the installer.",
    "override": "The unit's override survives restarts, upgrades and the installer.",
}
API_SERVER_ARG = "kube-apiserver-arg"
NODE_ID = "/etc/rancher/node/id"
CLUSTER_RANGES = {"cluster-cidr": "10.42.0.0/16", "service-cidr": "10.43.0.0/16"}
LOGGING_FLAGS = ("v", "vmodule", "logging-format", "log-flush-frequency")


@dataclass(frozen=True)
class Server:
    """What was detected about a server that has the scheduler inside it."""

    settings: ServerSettings
    evidence: tuple[str, ...]
    version: KubeVersion | None
    built_in_flags: Mapping[str, str]
    default_method: str


class EmbeddedScheduler(Wiring):
    def __init__(self, host: Host, server: Server, hints: Hints) -> None:
        self.host, self._server, self._settings = host, server, server.settings
        settings, service = server.settings, server.settings.service
        in_use = server_edit.method_in_use(settings)
        available = ("unit", "drop-in") if service.init == "systemd" else ("drop-in",)
        method = choose_method(hints.method, in_use or server.default_method, available)
        config_dir = f"{settings.data_dir}/schedpatch"
        self._unwired = server_edit.unwired(settings, config_dir)
        self._changes_method = in_use not in (None, method)
        self.supervisor = supervisor_for(host, settings)
        self.program = ServerProgram(host, settings)
        edited = "override" if method == "unit" and service.command_is_in_drop_in else method
        self.node = Node(
            name=_node_name(host, settings),
            distro=settings.program,
            evidence=server.evidence,
            version=server.version,
            method=method,
            config_dir=config_dir,
            wiring_files=watched_files(settings),
            base_flags=self._flags(self._unwired),
            flags=self._flags(settings),
            persistence_note=PERSISTENCE_NOTES[edited],
            admin_kubeconfigs=settings.admin_kubeconfigs,
            environment=_environment(settings),
            api_server_flags=flags.effective(
                [as_flag(each.value) for each in settings.items(API_SERVER_ARG)]
            ),
            service_binary=host.resolve_program(settings.invocation[0]),
        )

    def faults(self) -> list[Finding]:
        repeated = repeated_config(self._settings.scheduler_args(), self.node, SCHEDULER_ARG)
        return self._settings.faults() + repeated

    def unread_settings(self) -> list[Finding]:
        return unread_settings.find(self.host, self._settings)

    def rewire(self, needs: LaunchRequirements | None, *, config_changed: bool) -> Rewiring:
        wanted = self._unwired if needs is None else self._wired(needs)
        restart = self._flags(wanted) != self.node.flags
        edits = server_edit.edits_between(self._settings, wanted)
        if needs and not restart and not self._changes_method:
            edits, wanted = (), self._settings  # Wired already, perhaps by hand.
        version, binary = self.node.version, self.node.service_binary
        script = unwire_script.render(wanted, binary, version) if needs and version and binary else None
        hook = prestart_hook.rewire(
            self.host, self._settings.service, wanted=needs is not None, script=script
        )
        warnings = self._process_wide_warnings(needs) if needs and restart else ()
        findings = (*self._settings.faults(), *hook.findings, *warnings)
        return Rewiring(edits + hook.edits, restart, findings=findings)

    def _wired(self, needs: LaunchRequirements) -> ServerSettings:
        require_no_pod(needs, self._settings.program)
        items = server_edit.scheduler_arg_items(needs, self._unwired)
        if self.node.method == "unit":
            stray = self._unwired.stray_word
            if stray and stray.ends_options and (fault := self._unwired.stray_word_finding("error")):
                remedy = f"{fault.remedy} Or use --method drop-in."
                raise Refused(replace(fault, remedy=remedy, retry="--method=drop-in"))
            return server_edit.with_arguments(self._unwired, items)
        return server_edit.with_drop_in(self._unwired, {f"{SCHEDULER_ARG}+": items}, self.node.version)

    def _process_wide_warnings(self, needs: LaunchRequirements) -> Iterator[Finding]:
        """Warn of changed scheduler flags that affect the whole server process."""
        for name in (name for name, value in needs.flags.items() if value != self.node.flags.get(name)):
            if name == flags.GATES:
                effect = "so it affects the API server and the kubelet too"
                remedy = "Give the server the same gates in kube-apiserver-arg."
            elif name in LOGGING_FLAGS:
                effect = "which may reset it, or refuse to start with it"
                remedy = f"Set the server's own v or vmodule in {self._settings.main_file} instead."
            else:
                continue
            message = f"is a setting of the whole {self._settings.program} process, {effect}"
            yield Finding("warning", "process-wide", message, f"--scheduler-arg {name}", remedy)

    def _flags(self, settings: ServerSettings) -> dict[str, str]:
        return {**self._server.built_in_flags, **settings.scheduler_flags()}


def _node_name(host: Host, settings: ServerSettings) -> str:
    name = (settings.value("node-name") or kubelet.hostname(host)).lower()
    return f"{name}-{host.text(NODE_ID).strip()}" if settings.enabled("with-node-id") else name


def _environment(settings: ServerSettings) -> dict[str, str]:
    """Return the server's proxy and CA variables, with the cluster addresses that it adds to NO_PROXY."""
    env = settings.service.environment
    wanted = {name: env[name] for name in env if name.upper().endswith(("_PROXY", "SSL_CERT_FILE"))}
    domain = settings.value("cluster-domain") or "cluster.local"
    no_proxy = [env.get("NO_PROXY"), env.get("no_proxy"), ".svc", f".{domain}"]
    for key, default in CLUSTER_RANGES.items():
        no_proxy += [item.value for item in settings.items(key)] or [default]
    return wanted | {"NO_PROXY": ",".join(filter(None, no_proxy))}


def watched_files(settings: ServerSettings) -> tuple[str, ...]:
    usual_drop_in = f"{settings.main_file}.d/{server_edit.DROP_IN}"
    paths = (settings.service.file, settings.main_file, *settings.files, usual_drop_in)
    return tuple(dict.fromkeys((*paths, prestart_hook.path(settings.service))))
