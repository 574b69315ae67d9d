"""k3s: the scheduler runs inside the server process."""

from schedpatch.host import Host
from schedpatch.model import Finding, KubeVersion, Refused, Target, advise, command
from schedpatch.model.remedies import PATCHES, VERSION
from schedpatch.wiring.protocol import Detection, Distro, Hints, not_control_plane, version_evidence
from schedpatch.wiring.rancher import server_binary
from schedpatch.wiring.rancher.embedded import EmbeddedScheduler, Server
from schedpatch.wiring.rancher.server_settings import ServerSettings, loopback_address, supervisor_for
from schedpatch.wiring.service import services

DATA_DIR = "/var/lib/rancher/k3s"
LAST_WITH_PLAIN_HTTP = 21
DEFAULT_UNIT = "/etc/systemd/system/k3s.service"
ROOTLESS_UNIT = ".config/systemd/user/k3s-rootless.service"
MANUAL_REMEDY = advise(
    "Save the output of `{}` where the server can read it, check its kubeconfig path, name that file "
    "in kube-scheduler-arg's config, and restart k3s.",
    command("render", PATCHES, "--distro", "k3s", "--kube-version", VERSION),
)
CONTAINERISED = Finding("error", "unsupported", "this k3s runs in a container", remedy=MANUAL_REMEDY)
NO_COMMAND = Finding(
    "error", "bad-unit", "has no ExecStart line", DEFAULT_UNIT, "Restore it, with LF or CRLF line ends."
)
ROOTLESS = Finding("error", "unsupported", "this k3s is rootless", remedy=MANUAL_REMEDY)


def detect(host: Host) -> Detection | None:
    if 'PRETTY_NAME="K3s' in host.text("/etc/os-release"):
        return Detection("k3s", ("/etc/os-release",), host.live, CONTAINERISED)
    named = [ServerSettings.read(host, "k3s", service) for service in services.matching(host, "k3s*")]
    # A backup job or an exporter may also be called k3s-something.
    found = [each for each in named if each.invocation[1] or each.service.name == "k3s"]
    if not found and host.is_file(DEFAULT_UNIT):
        return Detection("k3s", (DEFAULT_UNIT,), False, NO_COMMAND, weak_evidence=True)
    if not found:
        homes = host.entries("/home")
        units = tuple(unit for home in homes if _exists_if_readable(host, unit := f"{home}/{ROOTLESS_UNIT}"))
        return Detection("k3s", units, False, ROOTLESS, weak_evidence=True) if units else None

    running = [each for each in found if not supervisor_for(host, each).stopped()]
    found = running or found
    servers = [each for each in found if each.is_server]
    evidence = tuple(
        f"{each.service.file} runs {' '.join(each.invocation[:2]).strip() or 'a script'}"
        for each in servers or found
    )
    if reason := _why_unpatchable(found, servers):
        return Detection("k3s", evidence, bool(running), reason, weak_evidence=not running and not servers)
    return Detection("k3s", evidence, bool(running), lambda hints: _wire(host, servers[0], evidence, hints))


def _exists_if_readable(host: Host, path: str) -> bool:
    try:
        return host.exists(path)
    except Refused:  # A home folder that is closed even to root, as on NFS.
        return False


def _why_unpatchable(found: list[ServerSettings], servers: list[ServerSettings]) -> Finding | None:
    if not servers and any(each.invocation[1] == "agent" for each in found):
        return not_control_plane("a k3s agent")
    if not servers:
        message = "does not run `k3s server` directly, so the server's flags cannot be worked out"
        return Finding("error", "unsupported", message, found[0].service.file, MANUAL_REMEDY)
    if len(servers) > 1:
        message = " and ".join(each.service.file for each in servers) + " are each a k3s server"
        return Finding("error", "ambiguous", message, remedy="Remove the unused unit.")
    if servers[0].enabled("rootless"):
        return ROOTLESS
    if servers[0].enabled("disable-scheduler"):
        return not_control_plane("a k3s server with disable-scheduler set, such as an etcd-only one")
    return None


def _wire(host: Host, settings: ServerSettings, evidence: tuple[str, ...], hints: Hints) -> EmbeddedScheduler:
    version = hints.version or server_binary.version(host, settings)
    evidence += (*settings.files, *version_evidence(version, hints, settings.invocation[0]))
    flags = _built_in_flags(settings.data_dir, version) | {"bind-address": loopback_address(host, settings)}
    if _has_local_datastore(host, settings):
        flags["leader-elect"] = "false"
    under_rancher = any(path.endswith("/50-rancher.yaml") for path in settings.files)
    needs_drop_in = under_rancher or settings.service.init == "openrc" or settings.stray_word
    method = "drop-in" if needs_drop_in else "unit"
    return EmbeddedScheduler(host, Server(settings, evidence, version, flags, method), hints)


def _has_local_datastore(host: Host, settings: ServerSettings) -> bool:
    """Return whether the datastore serves one server alone. An etcd WAL proves otherwise."""
    if host.is_dir(f"{settings.data_dir}/server/db/etcd/member/wal"):
        return False
    if endpoint := settings.value("datastore-endpoint"):
        return endpoint.startswith(("sqlite://", "litestream://", "memory://"))
    uses_etcd = settings.value("server") or settings.enabled("cluster-init")
    return not (uses_etcd or settings.enabled("disable-etcd"))


def _built_in_flags(data_dir: str, version: KubeVersion | None) -> dict[str, str]:
    kubeconfig = f"{data_dir}/server/cred/scheduler.kubeconfig"
    flags = {"kubeconfig": kubeconfig, "bind-address": "127.0.0.1", "profiling": "false"}
    if version and version.minor <= LAST_WITH_PLAIN_HTTP:
        return flags | {"port": "10251", "address": "127.0.0.1", "secure-port": "0"}
    delegated = dict.fromkeys(("authentication-kubeconfig", "authorization-kubeconfig"), kubeconfig)
    return flags | delegated | {"secure-port": "10259"}


def target(version: KubeVersion) -> Target:
    flags = _built_in_flags(DATA_DIR, version)
    return Target(version, f"{DATA_DIR}/schedpatch", flags["kubeconfig"], flags)


DISTRO = Distro(("k3s",), detect, target)
