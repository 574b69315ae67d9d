"""Adding scheduler flags to a k3s or RKE2 server's settings, and removing them again. No file is touched.

Our flags are always added last, where they take precedence, so none of the user's is replaced.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from schedpatch.config import documents
from schedpatch.config.tables import flags
from schedpatch.model import CONFIG_FILES, Edit, KubeVersion, LaunchRequirements, Refused, refusal
from schedpatch.wiring import yaml_edit
from schedpatch.wiring.protocol import dead_flag
from schedpatch.wiring.rancher.server_settings import SCHEDULER_ARG, ServerSettings, as_flag
from schedpatch.wiring.service import arguments
from schedpatch.wiring.service.prestart_hook import HEADER, is_ours
from schedpatch.wiring.service.unit_file import Word

DROP_INS_SINCE = KubeVersion(21)
DROP_IN = "zz-schedpatch.yaml"


def scheduler_arg_items(needs: LaunchRequirements, base: ServerSettings) -> list[str]:
    """Return our `kube-scheduler-arg` items. Refuse if one of the user's must be removed first."""
    for item in base.items(SCHEDULER_ARG):
        name, _, value = as_flag(item.value)[2:].partition("=")
        if needs.flags.get(name, "") is None:
            message = f"{SCHEDULER_ARG} {name} cannot be used with a scheduler config on this version"
            raise dead_flag(message, item.origin, name, value)
    return [f"{name}={value}" for name, value in needs.flags.items() if value is not None]


def with_drop_in(base: ServerSettings, values: dict[str, Any], version: KubeVersion | None) -> ServerSettings:
    if version and version < DROP_INS_SINCE:
        message = f"{base.program} {version} does not read config.yaml.d"
        raise _drop_in_unusable(message, base.main_file, f"Upgrade to {DROP_INS_SINCE} or later")
    folder = f"{base.main_file}.d"
    last = max((posixpath.basename(path) for path in base.files if path != base.main_file), default="")
    name = DROP_IN if last < DROP_IN else f"{last}.{DROP_IN}"
    content = (HEADER + documents.dump(values)).encode()
    wired = replace(base, files={**base.files, f"{folder}/{name}": content})
    ours = flags.effective([as_flag(item) for item in values[f"{SCHEDULER_ARG}+"]])
    ours.pop("feature-gates", None)
    result = wired.scheduler_flags()
    if overridden := [name for name, value in ours.items() if result[name] != value]:
        message = f"sets the scheduler's {overridden[0]}, and the command line overrides any drop-in"
        remedy = f"Move that {SCHEDULER_ARG} into {base.main_file}"
        raise _drop_in_unusable(message, base.service.file, remedy)
    return wired


def with_arguments(base: ServerSettings, items: Sequence[str]) -> ServerSettings:
    words = [f"--{SCHEDULER_ARG}={item}" for item in items]
    return replace(base, service=arguments.added(base.service, words))


def unwired(settings: ServerSettings, config_dir: str) -> ServerSettings:
    """Return the settings without our drop-in, our unit arguments, and any item that names our config."""
    config_files = [f"{config_dir}/{name}" for name in CONFIG_FILES]
    theirs = (path for path, content in settings.files.items() if not is_ours(content))
    files = {path: _without_our_items(settings, path, config_files) for path in theirs}
    service = arguments.removed(settings.service, _our_words(settings.service.words, config_files))
    return replace(settings, service=service, files=files)


def only_our_drop_in(settings: ServerSettings) -> ServerSettings:
    files = {path: content for path, content in settings.files.items() if is_ours(content)}
    return replace(settings, service=replace(settings.service, text="", environment={}), files=files)


def method_in_use(settings: ServerSettings) -> str | None:
    """Return "unit" or "drop-in", or None if schedpatch wrote neither, as when it was wired by hand."""
    if arguments.added_by_us(settings.service):
        return "unit"
    return "drop-in" if only_our_drop_in(settings).files else None


def edits_between(old: ServerSettings, new: ServerSettings) -> tuple[Edit, ...]:
    """Return the edits from `old` to `new`, additions first, so that a moved flag is never missing."""
    paths = sorted({*old.files, *new.files})
    edits = [Edit(path, "settings", old.files.get(path), new.files.get(path)) for path in paths]
    edits.append(arguments.edit(old.service, new.service))
    changed = (edit for edit in edits if edit.before != edit.after)
    return tuple(sorted(changed, key=lambda edit: len(edit.after or b"") < len(edit.before or b"")))


def _names_our_config(item: object, config_files: Sequence[str]) -> bool:
    return isinstance(item, str) and as_flag(item).partition("=")[2] in config_files


def _without_our_items(settings: ServerSettings, path: str, config_files: Sequence[str]) -> bytes:
    content, data = settings.files[path], settings.documents.get(path, {})
    kept = dict(data)
    for key in (SCHEDULER_ARG, f"{SCHEDULER_ARG}+"):
        items = kept[key] if isinstance(kept.get(key), list) else [kept.get(key)]
        if any(_names_our_config(item, config_files) for item in items):
            kept[key] = [item for item in items if not _names_our_config(item, config_files)]
    return yaml_edit.rewrite(content, path, kept) if kept != data else content


def _our_words(words: Sequence[Word], config_files: Sequence[str]) -> set[Word]:
    ours = set()
    for previous, word in pairwise(words):
        name, _, item = word.value.partition("=")
        if name.lstrip("-") == SCHEDULER_ARG and _names_our_config(item, config_files):
            ours.add(word)
        elif previous.value.lstrip("-") == SCHEDULER_ARG and _names_our_config(word.value, config_files):
            ours |= {previous, word}
    return ours


def _drop_in_unusable(message: str, where: str, remedy: str) -> Refused:
    remedy += "; or, on a node that has it, use --method unit."
    return refusal("drop-in-unusable", message, where=where, remedy=remedy, retry="--method=unit")
