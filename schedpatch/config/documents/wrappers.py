"""Find a scheduler config inside another tool's file, and recognise what only looks like one."""

import re
from collections.abc import Iterator

from schedpatch.config.documents.tree import Map, dig, mappings_in
from schedpatch.config.tables import schema
from schedpatch.config.tables.plugins import FIT
from schedpatch.config.tables.versions import KIND, POLICY
from schedpatch.model import Source, advise, command, refusal

NO_CONFIG = "# This holds no scheduler config."
"""The comment that marks those of `render`'s formats."""
NAMES_ITS_KIND = re.compile(rf"""kind["']?\s*:\s*["']?({KIND}|{POLICY})\b""")
# kubespray's variable for each part of a config. Its template writes the rest itself.
KUBESPRAY = {
    "kube_scheduler_extenders": ("extenders",),
    "kube_scheduler_profiles": ("profiles",),
    "kube_scheduler_client_conn_extra_opts": ("clientConnection",),
    "kube_scheduler_leader_elect_extra_opts": ("leaderElection",),
    "kube_scheduler_leader_elect_lease_duration": ("leaderElection", "leaseDuration"),
    "kube_scheduler_leader_elect_renew_deadline": ("leaderElection", "renewDeadline"),
}
KUBESPRAY_REST = "kube_scheduler_config_extra_opts"
EKS_KEY = "nodeResourcesFit"
_FIELDS = {name.lower() for name in (*schema.CONFIG, *schema.POLICY_FILE)}
_OWN_FIELDS = ("percentageOfNodesToScore", "podInitialBackoffSeconds", "podMaxBackoffSeconds")
"""Those that no other program's settings have."""
_FRAGMENT = re.compile(
    rf"^({'|'.join(_OWN_FIELDS)}|(extenders|profiles):\s+- +(urlPrefix|{'|'.join(schema.PROFILE)})):",
    re.MULTILINE,
)
_LOG_LINE = re.compile(
    r'^(\S+ std(out|err) [FP] |\d{4}-\S+Z )?([IWEF]\d{4} \d\d:\d\d:\d\d\.|\{"(ts|log)":)', re.MULTILINE
)
_GET_THE_FILE = advise(
    "Use the file that the scheduler's --config names. On a node, `{}` prints what is in force.",
    command("show"),
)


def refuse_dump(source: Source) -> None:
    """Refuse a log or a reply from /configz. Both show a config, and neither is one."""
    if _LOG_LINE.search(source.text):
        remedy: str = _GET_THE_FILE
        if "Using component config" in source.text:
            remedy = advise(
                'Copy the config that follows "Using component config" into a file of its own. {}', remedy
            )
        raise refusal("wrong-kind", "is a scheduler's log, not a config", where=source.name, remedy=remedy)
    if re.match(r"""\s*\{?\s*["']?(componentconfig|TypeMeta)["']?\s*:""", source.text):
        message = "is a reply from /configz: the scheduler's internal form, which it cannot read back"
        raise refusal("wrong-kind", message, where=source.name, remedy=_GET_THE_FILE)


def is_wrapper(value: object) -> bool:
    """Return whether this cannot be a config or a part of one, by its kind or by its keys."""
    if not isinstance(value, Map) or value.get("kind") in (KIND, POLICY):
        return False
    return "kind" in value or not _FIELDS.issuperset(map(str.lower, value))


def is_foreign(value: object) -> bool:
    """Return whether this is a mapping that has not one field of a config."""
    return isinstance(value, Map) and bool(value) and _FIELDS.isdisjoint(map(str.lower, value))


def configs_in(wrapper: Map) -> Iterator[Map | tuple[Map, str]]:
    """Yield each config that is a mapping, and the parent and key of each that is text."""
    if assembled := _from_talos(wrapper) or _from_kubespray(wrapper) or _from_eks(wrapper):
        yield assembled
    else:
        # Beside a config's own fields, a mapping with no kind is more likely a slip of indentation.
        yield from _search(wrapper, needs_kind=not ("kind" in wrapper or is_foreign(wrapper)))


def _search(parent: Map, *, needs_kind: bool) -> Iterator[Map | tuple[Map, str]]:
    for key, value in parent.items():
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, Map):
                is_config = each.get("kind") == KIND or (not needs_kind and _has_only_config_fields(each))
                yield from [each] if is_config else _search(each, needs_kind=needs_kind)
            elif isinstance(each, str) and _is_config_text(each, needs_kind=needs_kind):
                holder = Map(parent.place)
                holder.put(key, each, parent.at(key))
                yield holder, key


def _has_only_config_fields(value: Map) -> bool:
    if value.get("kind") == POLICY:
        return bool(value.keys() & {"predicates", "priorities", "extenders"})
    entries = mappings_in(value.get("profiles")) + mappings_in(value.get("extenders"))
    is_ours = any(each.keys() & {*schema.PROFILE, "urlPrefix"} for each in entries) and all(
        "name" not in each for each in entries
    )
    return (
        (is_ours or not value.keys().isdisjoint(_OWN_FIELDS))
        and "schedulerName" not in value
        and not is_wrapper(value)
    )


def _is_config_text(text: str, *, needs_kind: bool) -> bool:
    kind = NAMES_ITS_KIND.search(text)
    if kind and (kind[1] == KIND or re.search("predicates|priorities|extenders", text)):
        return True
    return not (needs_kind or "kind:" in text) and bool(_FRAGMENT.search(text))


def _from_talos(wrapper: Map) -> Map | None:
    path = ("config",) if wrapper.get("kind") == "KubeSchedulerConfig" else ("cluster", "scheduler", "config")
    if not isinstance(config := wrapper.dig(*path), Map):
        return None
    config.discard(*schema.TYPE_META)  # Talos overwrites them.
    return config


def _from_kubespray(variables: Map) -> Map:
    rest = variables.get(KUBESPRAY_REST)
    config = rest if isinstance(rest, Map) else Map(variables.place)
    for name, (*parents, key) in KUBESPRAY.items():
        if variables.get(name) and all(isinstance(config.get(each, {}), dict) for each in parents):
            config.section(*parents).put(key, variables[name], variables.at(name))
    return config


def _from_eks(setting: Map) -> Map | None:
    if not isinstance(args := dig(setting.get("kubeSchedulerConfig", setting), EKS_KEY), Map):
        return None
    profile = Map(args.place, pluginConfig=[Map(args.place, name=FIT, args=args)])
    return Map(setting.place, profiles=[profile])
