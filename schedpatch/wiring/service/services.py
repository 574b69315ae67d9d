"""A service's effective command, from systemd units or an OpenRC script."""

import contextlib
import fnmatch
import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from schedpatch.host import Host
from schedpatch.memory import cached_until_idle
from schedpatch.model import KubeVersion, Supervision
from schedpatch.wiring.service import unit_file

UNIT_FOLDERS = (
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
EXEC_PREFIXES = "@-:+!"


@dataclass(frozen=True)
class Service:
    name: str
    init: Literal["systemd", "openrc"]
    file: str
    """The unit, drop-in or script that holds the effective command."""
    text: str
    environment: Mapping[str, str]
    user: str = ""
    files: tuple[str, ...] = ()
    """A unit's own file, drop-ins and environment files."""

    @property
    def command_is_in_drop_in(self) -> bool:
        return self.file.endswith(".conf")

    @property
    def command(self) -> unit_file.Directive | None:
        return _exec_start(self.text)

    @property
    def words(self) -> tuple[unit_file.Word, ...]:
        return self.command.words if self.command else ()

    @property
    def argv(self) -> list[str]:
        if self.init == "openrc":
            return _openrc_argv(self.text)
        argv = [unit_file.with_specifiers(word.value, self.name) for word in self.words]
        if self._expands_variables:
            argv = [part for word in argv for part in unit_file.expand(word, self.environment)]
        return [argv[0].lstrip(EXEC_PREFIXES), *argv[1:]] if argv else []

    def literal(self, value: str) -> str:
        """Escape `value` so that this unit passes it to its command unchanged."""
        return unit_file.literal(value) if self._expands_variables else value.replace("%", "%%")

    @property
    def _expands_variables(self) -> bool:
        program = self.words[0].value if self.words else ""
        return ":" not in program.removesuffix(program.lstrip(EXEC_PREFIXES))

    @property
    def supervision(self) -> Supervision:
        variables = unit_file.assignments(self.text)
        log = variables.get("output_log", f"/var/log/{self.name}.log") if self.init == "openrc" else ""
        return Supervision(self.init, self.name, log)

    def with_text(self, text: str) -> "Service":
        return replace(self, text=text)


def is_scheduler(argv: Sequence[str]) -> bool:
    return bool(argv) and posixpath.basename(argv[0]).startswith("kube-scheduler")


def reported_version(host: Host, binary: str) -> KubeVersion | None:
    return KubeVersion.from_output(host.system.run(binary, "--version", timeout=10).output)


def matching(host: Host, pattern: str) -> list[Service]:
    """Return every service whose name matches a glob."""

    def names(folder: str, ending: str) -> list[str]:
        found = fnmatch.filter(map(posixpath.basename, host.entries(folder)), pattern + ending)
        return [name.removesuffix(ending) for name in found]

    units = sorted({name for folder in UNIT_FOLDERS for name in names(folder, ".service")})
    services = [unit(host, name) for name in units]
    services += [openrc_script(host, name) for name in names("/etc/init.d", "") if "." not in name]
    return [service for service in services if service]


def unit(host: Host, name: str) -> Service | None:
    main = next(filter(host.exists, (f"{folder}/{name}.service" for folder in UNIT_FOLDERS)), None)
    if main is None:
        return None
    drop_ins = {
        posixpath.basename(path): path
        for folder in reversed(UNIT_FOLDERS)
        for path in host.entries(f"{folder}/{name}.service.d")
        if path.endswith(".conf") and not posixpath.basename(path).startswith(".")
    }
    texts = {path: host.text(path) for path in (main, *(drop_ins[key] for key in sorted(drop_ins)))}
    command_file = next((path for path in reversed(texts) if _exec_start(texts[path])), None)
    if command_file is None:
        return None
    settings = _settings(name, texts)
    environment = dict(pair.partition("=")[::2] for pair in settings["Environment"])
    sourced = [path.removeprefix("-") for path in settings["EnvironmentFile"]]
    for path in sourced:
        environment |= unit_file.assignments(host.text(path))
    user = "".join(settings["User"][-1:])
    return Service(name, "systemd", command_file, texts[command_file], environment, user, (*texts, *sourced))


@cached_until_idle
def _exec_start(text: str) -> unit_file.Directive | None:
    commands = [directive for directive in unit_file.directives(text) if directive.key == "ExecStart"]
    return commands[-1] if commands else None


def _settings(name: str, texts: Mapping[str, str]) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {"Environment": [], "EnvironmentFile": [], "User": []}
    for directive in (each for text in texts.values() for each in unit_file.directives(text)):
        if directive.key in settings:
            values = [unit_file.with_specifiers(word.value, name) for word in directive.words]
            settings[directive.key] = settings[directive.key] + values if values else []
    return settings


def openrc_script(host: Host, name: str) -> Service | None:
    path = f"/etc/init.d/{name}"
    text = host.text(path)
    if "openrc-run" not in text.partition("\n")[0]:
        return None
    environment: dict[str, str] = {}
    for sourced in (f"/etc/conf.d/{name}", *re.findall(r"(?:^|\s)(?:\.|source) (/[\w./-]+)", text)):
        environment |= unit_file.assignments(host.text(sourced))
    return Service(name, "openrc", path, text, environment)


def _openrc_argv(text: str) -> list[str]:
    variables = unit_file.assignments(text)
    with contextlib.suppress(KeyError, ValueError):
        words = shlex.split(variables.get("command_args", ""))
        return [variables["command"], *(word for word in words if not re.match(r"\d?>", word))]
    return []
