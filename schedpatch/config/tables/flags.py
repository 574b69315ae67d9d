"""Parse command lines as kube-scheduler and the kubelet do, and list the flags that each version has."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from schedpatch.config.documents import parse_bool
from schedpatch.config.tables.versions import ALWAYS, since, until
from schedpatch.model import KubeVersion

GATES = "feature-gates"
POLICY_FLAGS = (
    "policy-config-file",
    "policy-configmap",
    "policy-configmap-namespace",
    "use-legacy-policy-config",
)
# Flags that name a file which the scheduler reads at startup.
FILE_FLAGS = (
    "authentication-kubeconfig",
    "authorization-kubeconfig",
    "client-ca-file",
    "requestheader-client-ca-file",
    "tls-cert-file",
    "tls-private-key-file",
    "allow-metric-labels-manifest",
)
SNI_FLAG = "tls-sni-cert-key"
"""Its value is CERTIFICATE,KEY, optionally followed by a colon and host names."""

_KLOG_SWITCHES = (
    "add-dir-header",
    "alsologtostderr",
    "logtostderr",
    "one-output",
    "skip-headers",
    "skip-log-headers",
)
_KLOG_OPTIONS = ("log-backtrace-at", "log-dir", "log-file", "log-file-max-size", "stderrthreshold")

# Flags that need no value, and so never take the next token.
_SWITCHES = frozenset(
    (
        *_KLOG_SWITCHES,
        *"""
        help h version profiling contention-profiling leader-elect use-legacy-policy-config
        authentication-skip-lookup authentication-tolerate-lookup-failure disable-http2-serving
        permit-address-sharing permit-port-sharing experimental-logging-sanitization
        log-json-split-stream log-text-split-stream

        allow-privileged anonymous-auth authentication-token-webhook cgroups-per-qos cpu-cfs-quota
        enable-controller-attach-detach enable-debugging-handlers enable-server exit-on-lock-contention
        experimental-allocatable-ignore-eviction fail-cgroupv1 fail-swap-on keep-terminated-pod-volumes
        kernel-memcg-notification local-storage-capacity-isolation make-iptables-util-chains
        protect-kernel-defaults register-node register-schedulable rotate-certificates
        rotate-server-certificates runonce seccomp-default serialize-image-pulls
        """.split(),  # noqa: SIM905
    )
)

# The versions that have each flag, for flags that were added or removed in every build.
_FLAG_VERSIONS: dict[str, range] = {
    **dict.fromkeys(POLICY_FLAGS, until(22)),
    **dict.fromkeys((*_KLOG_SWITCHES, *_KLOG_OPTIONS), until(25)),
    "address": until(23),
    "algorithm-provider": until(21),
    "experimental-logging-sanitization": until(23),
    "failure-domains": until(14),
    "hard-pod-affinity-symmetric-weight": until(21),
    "lock-object-name": until(27),
    "lock-object-namespace": until(27),
    "port": until(23),
    "scheduler-name": until(21),
    "pod-max-in-unschedulable-pods-duration": since(24),
}


@dataclass(frozen=True)
class Flag:
    name: str
    value: str
    index: int
    width: int
    """The number of tokens that it takes: 1 for `--a=b`, 2 for `--a b`."""


def scan(args: Sequence[str]) -> list[Flag]:
    """Return every flag in order, skipping other tokens such as a wrapper command and its `--`."""
    flags = []
    index = 0
    while index < len(args):
        name, value = _split(args[index])
        width = 1
        if name and value is None and name not in _SWITCHES and _has_value(args, index):
            value, width = args[index + 1], 2
        if name:
            bare = "true" if name in _SWITCHES else ""
            flags.append(Flag(name, bare if value is None else value, index, width))
        index += width
    return flags


def _has_value(args: Sequence[str], index: int) -> bool:
    """Return whether a value follows. A long flag never counts, as this one may be an unknown switch."""
    return index + 1 < len(args) and not args[index + 1].startswith("--")


def _split(token: str) -> tuple[str, str | None]:
    if not token.startswith("-"):
        return "", None
    if token.startswith("-v") and token[2:].isdecimal():
        return "v", token[2:]
    name, equals, value = token.lstrip("-").partition("=")
    return normalise(name), value if equals else None


def normalise(name: str) -> str:
    return name.replace("_", "-")


def effective(args: Sequence[str]) -> dict[str, str]:
    """Return each flag's final value: the last one given, except that feature gates accumulate."""
    values: dict[str, str] = {}
    for flag in scan(args):
        accumulates = flag.name == GATES and flag.name in values
        values[flag.name] = join_gates(values[flag.name], flag.value) if accumulates else flag.value
    return values


def join_gates(*values: str) -> str:
    settings = (setting.strip() for value in values for setting in value.split(","))
    return ",".join({setting.partition("=")[0]: setting for setting in settings if setting}.values())


def gates_in(gates: str) -> dict[str, str]:
    """Parse a `--feature-gates` value into a dict, dropping any `kube:` prefix."""
    settings = (setting.partition("=") for setting in join_gates(gates).split(",") if setting)
    return {name.strip().removeprefix("kube:"): value.strip() for name, _, value in settings}


def gate(gates: str, name: str) -> bool | None:
    """Return the setting of one gate in a `--feature-gates` value, or None if it is not set."""
    return parse_bool(gates_in(gates).get(name, ""))


def files_in(flags: Mapping[str, str | None]) -> dict[str, str]:
    """Map each absolute path in the flags to the flag that names it. Relative paths are skipped."""
    read = FILE_FLAGS if flags.get("config") else ("kubeconfig", *FILE_FLAGS)  # --config cancels that one.
    named = [(flags.get(name) or "", name) for name in read]
    named += ((path.strip(), SNI_FLAG) for path in (flags.get(SNI_FLAG) or "").partition(":")[0].split(","))
    return {path: name for path, name in reversed(named) if path.startswith("/")}


def invalid_tokens(args: Sequence[str]) -> list[str]:
    """Return the tokens that stop the scheduler: stray words, and long flags with a single dash."""
    flags = scan(args)
    used = {index for flag in flags for index in range(flag.index, flag.index + flag.width)}
    one_dash = {each.index for each in flags if len(each.name) > 1 and not args[each.index].startswith("--")}
    valid = used - one_dash
    return [word for index, word in enumerate(args) if word.strip("-") and index not in valid]


def dead_flags(version: KubeVersion, flags: Iterable[str]) -> list[str]:
    """Return the flags that this version rejects as unknown."""
    return [name for name in flags if version.minor not in _FLAG_VERSIONS.get(name, ALWAYS)]
