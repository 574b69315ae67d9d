"""The settings of a k3s or RKE2 server: its config files, drop-ins, command line and environment."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

from schedpatch.config import documents
from schedpatch.config.tables import flags
from schedpatch.host import Host
from schedpatch.model import Finding, Refused, Severity, refusal
from schedpatch.wiring.service.services import Service
from schedpatch.wiring.service.supervisor import ServiceSupervisor, supervisor_of

SCHEDULER_ARG = "kube-scheduler-arg"
SHORT_FLAGS = {"-c": "config", "-d": "data-dir", "-l": "log", "-o": "write-kubeconfig", "-s": "server"}
SWITCHES = frozenset(
    """
    alsologtostderr cluster-init cluster-reset debug docker embedded-registry enable-pprof enable-servicelb
    etcd-disable-snapshots etcd-expose-metrics etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify
    etcd-snapshot-compress flannel-external-ip flannel-ipv6-masq nonroot-devices prefer-bundled-bin
    protect-kernel-defaults rootless secrets-encryption selinux supervisor-metrics with-node-id
    """.split()  # noqa: SIM905
)
"""The options that take no value, besides those that start with `disable-`."""
# The options that have an environment variable, and its name after K3S_ or RKE2_.
ENV_NAMES = {
    "server": "URL",
    "write-kubeconfig": "KUBECONFIG_OUTPUT",
    "cluster-init": "CLUSTER_INIT",
    "config-file": "CONFIG_FILE",
    "data-dir": "DATA_DIR",
    "datastore-endpoint": "DATASTORE_ENDPOINT",
    "node-name": "NODE_NAME",
    "kube-scheduler-image": "KUBE_SCHEDULER_IMAGE",
}


class OptionValue(NamedTuple):
    value: str
    origin: str


class StrayWord(NamedTuple):
    word: str
    position: int
    ends_options: bool
    """True if every release silently ignores the options after it; False if only newer releases do."""


@dataclass(frozen=True)
class ServerSettings:
    program: str
    service: Service
    files: Mapping[str, bytes]
    """The contents of the config files, by path."""

    @classmethod
    def read(cls, host: Host, program: str, service: Service) -> "ServerSettings":
        main = cls(program, service, {}).main_file
        paths = [main, *(p for p in host.entries(f"{main}.d") if p.lower().endswith((".yaml", ".yml")))]
        return cls(program, service, {p: data for p in paths if (data := host.read(p)) is not None})

    @cached_property
    def invocation(self) -> tuple[str, str, list[str]]:
        """The binary, `server` or `agent`, and the arguments. All are empty for any other command."""
        argv = self.service.argv
        role = next((index for index, word in enumerate(argv) if word in ("server", "agent")), 0)
        binaries = [word for word in argv[:role] if posixpath.basename(word).startswith(self.program)]
        return (binaries[0], argv[role], argv[role + 1 :]) if binaries else ("", "", [])

    @cached_property
    def stray_word(self) -> StrayWord | None:
        """The first word on the command line that is neither an option nor an option's value."""
        args = self.invocation[2]
        for index, (before, word) in enumerate(pairwise(["", *args])):
            awaits_value = before.startswith("-") and "=" not in before
            is_switch_value = _is_switch(before) or word.lower() in ("true", "false")
            if word == "--" or (awaits_value and not word.startswith("-") and is_switch_value):
                return StrayWord(word, index, ends_options=True)
            if not (awaits_value or word.startswith("-")):
                return StrayWord(word, index, ends_options=False)
        return None

    @property
    def is_server(self) -> bool:
        return self.invocation[1] == "server"

    @property
    def main_file(self) -> str:
        named = self._from_environment("config-file") or next(self._on_command_line("config"), None)
        return named or f"/etc/rancher/{self.program}/config.yaml"

    @property
    def data_dir(self) -> str:
        folder = posixpath.normpath(self.value("data-dir") or f"/var/lib/rancher/{self.program}")
        if not re.fullmatch(r"/[\w./-]+", folder, re.ASCII):
            message = f"the data directory {folder} is not an absolute path of letters, digits and ._-"
            raise refusal("bad-data-dir", message, remedy="Point data-dir at a plain path, or a link to it.")
        return folder

    @property
    def admin_kubeconfigs(self) -> tuple[str, ...]:
        written = self.value("write-kubeconfig") or f"/etc/rancher/{self.program}/{self.program}.yaml"
        return f"{self.data_dir}/server/cred/admin.kubeconfig", written

    def items(self, key: str) -> list[OptionValue]:
        """Return the values of a list option: those in the files, then those on the command line."""
        items: list[OptionValue] = []
        for path, data in self.documents.items():
            for name, value in data.items():
                if name in (key, f"{key}+"):
                    earlier = [each for each in items if each.value] if name.endswith("+") else []
                    items = earlier + [OptionValue(each, path) for each in values_in(value)]
        return items + [OptionValue(value, self.service.file) for value in self._on_command_line(key)]

    def value(self, key: str) -> str | None:
        items = self.items(key)
        return items[-1].value if items else self._from_environment(key)

    def enabled(self, key: str) -> bool:
        return (self.value(key) or "").lower() in ("true", "1", "t")

    def scheduler_args(self) -> list[str]:
        """Return the scheduler's arguments. As in the server, a `name-=value` item comes first."""
        values = (item.value for item in self.items(SCHEDULER_ARG))
        ordered = sorted(values, key=lambda value: not value.partition("=")[0].endswith("-"))
        return [as_flag(value) for value in ordered]

    def scheduler_flags(self) -> dict[str, str]:
        return flags.effective(self.scheduler_args())

    @property
    def documents(self) -> dict[str, dict[str, Any]]:
        return {path: data for path, data in self._parsed.items() if isinstance(data, dict)}

    def faults(self) -> list[Finding]:
        """Return the problems that would keep the server from starting again."""
        problems = {path: error for path, error in self._parsed.items() if isinstance(error, str)}
        empty = (item for item in self.items(SCHEDULER_ARG) if not item.value)
        problems |= {item.origin: f"has an empty {SCHEDULER_ARG}" for item in empty}
        effect, remedy = f"so {self.program} would not start again", "Repair that file first."
        found = [
            Finding("error", "server-config", f"{problem}, {effect}", path, remedy, forceable=True)
            for path, problem in problems.items()
        ]
        return [*found, *filter(None, [self.stray_word_finding("warning")])]

    def stray_word_finding(self, severity: Severity) -> Finding | None:
        if not (stray := self.stray_word):
            return None
        # Any other word is not shown, since it may be a token.
        is_safe_to_show = stray.word.lower() in ("true", "false", "--")
        word = f"the word {stray.word}" if is_safe_to_show else f"word {stray.position + 1} after `server`"
        verb = "ignores" if stray.ends_options else "may ignore"
        message = f"{word} is not an option, and {self.program} {verb} every option that follows it"
        remedy = "Write a switch's value with an equals sign, as in --name=true. Then check later options."
        return Finding(severity, "stray-word", message, self.service.file, remedy)

    @cached_property
    def _parsed(self) -> dict[str, dict[str, Any] | str]:
        """Each file's keys, or what is wrong with it, in the order that the server loads them."""
        parsed: dict[str, dict[str, Any] | str] = {}
        for path in sorted(self.files):
            try:
                data = documents.load(documents.decode(self.files[path], path)) or {}
                parsed[path] = data if isinstance(data, dict) else "is not a YAML mapping"
            except Refused as error:
                parsed[path] = f"does not parse ({error})"
        return parsed

    def _on_command_line(self, key: str) -> Iterator[str]:
        stray = self.stray_word
        args = self.invocation[2][: stray.position if stray and stray.ends_options else None]
        for index, word in enumerate(args):
            name, equals, value = word.partition("=")
            if name.startswith("-") and SHORT_FLAGS.get(name, name.lstrip("-")) == key:
                yield value if equals else "true" if _is_switch(key) else "".join(args[index + 1 : index + 2])

    def _from_environment(self, key: str) -> str | None:
        return self.service.environment.get(f"{self.program.upper()}_{ENV_NAMES.get(key)}") or None


def supervisor_for(host: Host, settings: ServerSettings) -> ServiceSupervisor:
    supervision = settings.service.supervision
    return supervisor_of(host, replace(supervision, logs=settings.value("log") or supervision.logs))


def loopback_address(host: Host, settings: ServerSettings) -> str:
    """Return the loopback address in the IP family of the first Service range, or else of the node."""
    if items := settings.items("service-cidr") or settings.items("node-ip"):
        is_ipv6 = ":" in items[0].value.partition(",")[0]
    else:
        is_ipv6 = "https://[::1]" in host.text(f"{settings.data_dir}/server/cred/scheduler.kubeconfig")
    return "::1" if is_ipv6 else "127.0.0.1"


def _is_switch(option: str) -> bool:
    return (name := option.lstrip("-")) in SWITCHES or name.startswith("disable-")


def as_flag(item: str) -> str:
    """Convert `name=value`, `--name=value`, `name+=value` or `name` to the flag that the scheduler gets."""
    name, equals, value = item.lstrip("-").partition("=")
    return f"--{name.rstrip('+-')}={value if equals else 'true'}"


def values_in(value: Any) -> list[str]:
    """Return a key's value, which may be a list, as the words that the server makes of it."""
    return [_as_text(each) for each in (value if isinstance(value, list) else [value])]


def _as_text(value: Any) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
