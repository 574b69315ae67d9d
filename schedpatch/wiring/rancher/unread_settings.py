"""Finding scheduler settings that a k3s or RKE2 server passes over in silence."""

import contextlib
import posixpath
import re
from collections.abc import Iterator
from typing import Any

from schedpatch.config import documents
from schedpatch.config.documents.parser import parse
from schedpatch.host import Host
from schedpatch.model import Finding, Refused
from schedpatch.wiring.rancher.server_settings import SCHEDULER_ARG, ServerSettings, as_flag, values_in

KEYS = (SCHEDULER_ARG, *(f"kube-scheduler-{each}" for each in ("image", "extra-mount", "extra-env")))
_OTHER_COMPONENT = re.compile("api|controller|proxy|kubelet|etcd|disable", re.IGNORECASE)
_SET_ASIDE = re.compile(
    r"(?i)^[.#]|~$|[._-](ba?c?k\w*|orig\w*|old|save\w*|sw.|disabled?|off|example|sample|rpm\w+|dpkg-\w+|\d{4,})\b"
)


def find(host: Host, settings: ServerSettings) -> list[Finding]:
    problems = (
        *_in_unread_files(host, settings),
        *_misplaced_keys(settings),
        *_replaced_lists(settings),
        *_repeated_keys(settings),
    )
    return [
        Finding("error", "setting-unread", f"{problem}, so this never reaches the scheduler", path, remedy)
        for path, problem, remedy in problems
    ]


def _in_unread_files(host: Host, settings: ServerSettings) -> Iterator[tuple[str, str, str]]:
    main, program = settings.main_file, settings.program
    top = [
        path
        for each in dict.fromkeys((posixpath.dirname(main), f"/etc/rancher/{program}"))
        for path in host.entries(each)
    ]
    # The main file may be in a folder such as /etc, whose other folders are not ours to search.
    folders = (
        each
        for each in top
        if each.startswith(("/etc/rancher/", posixpath.splitext(main)[0])) and host.is_dir(each)
    )
    for path in (*top, *(path for folder in folders for path in host.entries(folder))):
        if path in settings.files or _SET_ASIDE.search(posixpath.basename(path)) or not host.is_file(path):
            continue
        with contextlib.suppress(Refused):
            data = (
                documents.load(source)
                if (source := host.source(path)) and "kube-scheduler-" in source.text
                else None
            )
            if isinstance(data, dict) and _is_lost(data, settings):
                problem = f"{program} reads only {main} and {main}.d/*.yaml"
                yield path, problem, f"Move its settings there, and restart {settings.service.name}."


def _misplaced_keys(settings: ServerSettings) -> Iterator[tuple[str, str, str]]:
    for path, data in settings.documents.items():
        for key, value in data.items():
            name = key.removesuffix("+")
            meant = documents.closest(name, [SCHEDULER_ARG] if "arg" in name.lower() else KEYS)
            if meant and name not in KEYS and not _OTHER_COMPONENT.search(name):
                yield path, f"{settings.program} has no setting {documents.quote(key)}", f"Write {meant}."
            elif isinstance(value, dict) and _is_lost(value, settings):
                yield path, f"a scheduler setting is indented under {documents.quote(key)}", "Unindent it."


def _replaced_lists(settings: ServerSettings) -> Iterator[tuple[str, str, str]]:
    last = max((path for path, data in settings.documents.items() if SCHEDULER_ARG in data), default="")
    for path, data in settings.documents.items():
        earlier = [
            as_flag(each)
            for key in data
            if key.removesuffix("+") == SCHEDULER_ARG
            for each in values_in(data[key])
            if each
        ]
        # A flag that the later list sets too was replaced on purpose.
        lost = [
            name for each in earlier if (name := each[2:].partition("=")[0]) not in settings.scheduler_flags()
        ]
        if path < last and lost:
            problem = f"its {SCHEDULER_ARG} ({', '.join(lost)}) is replaced by the list in {last}"
            yield path, problem, f"Write {SCHEDULER_ARG}+ there, which adds to the list."


def _repeated_keys(settings: ServerSettings) -> Iterator[tuple[str, str, str]]:
    for path in settings.documents:
        first = next(parse(documents.decode(settings.files[path], path)), None)
        for key in (each.path for each in (first.duplicates if first else ()) if each.path in KEYS):
            yield path, f"the first {key} is replaced by the second", "Put all the values in one list."


def _is_lost(data: dict[str, Any], settings: ServerSettings) -> bool:
    """Return whether `data` has a scheduler setting that is not in force."""
    given = ((key.removesuffix("+"), each) for key in data for each in values_in(data[key]) if each)
    return any(
        key in KEYS and value not in [item.value for item in settings.items(key)] for key, value in given
    )
