"""Check whether a scheduler would start with a config file, using tables and not the binary."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import islice
from types import MappingProxyType

from schedpatch.config.checks.context import Context
from schedpatch.config.checks.settings import check_settings
from schedpatch.config.checks.whole import check_config, check_policy
from schedpatch.config.documents import Map, Place, Report, quote, references
from schedpatch.config.documents.parser import Document, parse
from schedpatch.config.documents.reading import identify, is_policy, read_first
from schedpatch.config.documents.schema_reader import SchemaReader
from schedpatch.config.merging.node_settings import (
    apply_election_flags,
    election_in,
    warn_of_cancelled_election_flags,
)
from schedpatch.config.tables import schema, versions
from schedpatch.config.tables.flags import dead_flags
from schedpatch.config.tables.versions import POLICY, POLICY_EXCLUDES_PLUGINS, Dialect, since
from schedpatch.model import Finding, KubeVersion, Refused, Source, Target, advise, command

Read = Callable[[str], Source | None]

_STRICT_POLICY = since(17)


def validate(
    source: Source,
    version: KubeVersion,
    *,
    flags: Mapping[str, str] = MappingProxyType({}),
    image: str | None = None,
    read: Read,
) -> list[Finding]:
    """Return errors for what stops the scheduler from starting, and warnings for what it ignores."""
    report = Report()
    for name in dead_flags(version, flags):
        message = f"Kubernetes 1.{version.minor} has no such flag"
        report.error("dead-flag", Place(f"--{name}"), message, "Remove it.")
    _validate_file(source, Context(report, Dialect(version.minor, POLICY), flags, image), read)
    return report.findings


def validate_document(document: Document, target: Target, *, read: Read) -> list[Finding]:
    """Validate a config or Policy that was taken out of another file."""
    context = Context(Report(), Dialect(target.version.minor, POLICY), target.flags, target.image)
    _validate_document(lambda: document, context, read)
    return context.report.findings


def check_election_flags(flags: Mapping[str, str], version: KubeVersion, where: str) -> list[Finding]:
    """Check the election flags of a scheduler that has no `--config`."""
    report = Report()
    config = Map(Place(where), leaderElection=election_in(flags, report))
    check_settings(config, Context(report, Dialect(version.minor, POLICY), flags, None))
    return [replace(each, where=f"{where}: {each.where.rpartition(' ')[2]}") for each in report.findings]


def _validate_file(source: Source, context: Context, read: Read, *, as_policy: bool = False) -> None:
    _validate_document(
        lambda: read_first(source, POLICY if as_policy else None), context, read, as_policy=as_policy
    )
    _warn_of_later_documents(source, context.report)


def _validate_document(
    get: Callable[[], Document], context: Context, read: Read, *, as_policy: bool = False
) -> None:
    try:
        document = get()
        api = identify(document.value, context.report)
    except Refused as refused:
        context.report.extend(refused.findings)
        return
    if is_policy(document.value):
        _validate_policy(document, context.in_format(POLICY), read)
    elif as_policy:
        place = document.value.at("kind")
        context.report.error("wrong-kind", place, "must be Policy", "Give the path of the Policy file.")
    else:
        _validate_config(document, api, context, read)


def _warn_of_later_documents(source: Source, report: Report) -> None:
    if "\n---" not in source.text:
        return
    try:
        others = islice(parse(source), 1, None)
        later = next((document.place for document in others if document.value is not None), None)
    except Refused as refused:
        later = None if refused.findings[0] in report.findings else Place(source.name)
    if later:
        message = "has a second document, which the scheduler ignores"
        report.warn("second-document", later, message, "If it is for another tool, give it to that one.")


def _conform(document: Document, fields: schema.Struct, context: Context, *, lenient: bool) -> Map:
    report = context.report
    add = report.warn if lenient else report.error
    for place in (*document.duplicates, *document.overrides):
        add("duplicate-key", place, "is given twice", "Keep one of them. A key brought in by << counts.")
    mapping: Map = document.value
    reader = SchemaReader(report, context.dialect, lenient=lenient, allow_unknown=context.allow_unknown)
    reader.conform(mapping, fields)
    return mapping


def _validate_policy(document: Document, context: Context, read: Read) -> None:
    if context.minor not in versions.HAS_POLICY:
        message = "Policies were removed in Kubernetes 1.23"
        remedy = _convert_remedy(document.place, context.minor)
        context.report.error("policy-removed", document.place, message, remedy)
        return
    policy = _conform(document, schema.POLICY_FILE, context, lenient=context.minor not in _STRICT_POLICY)
    check_policy(policy, context)
    for path, place in references.tls_files(policy):
        _read_named_file(path, place, read, context.report)


def _validate_config(document: Document, api: str | None, context: Context, read: Read) -> None:
    minor, report = context.minor, context.report
    _check_header(document.value, api, minor, report)
    if api is None:
        return
    if api not in versions.accepted_apis(minor):
        # Continue as the nearest version that reads this format, so that one run finds the other errors too.
        minor = min(versions.API_VERSIONS[api], key=lambda other: abs(other - context.minor))
    context = replace(context, dialect=Dialect(minor, api), node_minor=context.minor)
    config = _conform(document, schema.CONFIG, context, lenient=api == "v1alpha1")
    warn_of_cancelled_election_flags(config, context.flags, minor, report)
    apply_election_flags(config, context.flags, minor, report)
    check_config(config, context)
    client = config.child("clientConnection")
    if client.get("kubeconfig"):
        _read_named_file(client["kubeconfig"], client.at("kubeconfig"), read, report)
    elif not context.flags.get("master"):
        message = "needs clientConnection.kubeconfig, since --config cancels the --kubeconfig flag"
        remedy = "Set it to the scheduler's kubeconfig. Only a pod with a service account can do without."
        report.error("kubeconfig", client.place, message, remedy)
    for path, place in references.tls_files(config):
        _read_named_file(path, place, read, report)
    _validate_named_policy(config, context, read)


def _check_header(config: Map, api: str | None, minor: int, report: Report) -> None:
    accepted = versions.accepted_apis(minor)
    if "kind" not in config:
        report.error("wrong-kind", config.place, "has no kind", f"Add kind: {versions.KIND}.")
    remedy = _convert_remedy(config.place, minor)
    if config.get("apiVersion") is None:
        report.error("api-version", config.place, "has no apiVersion", remedy)
    elif api and config["apiVersion"] not in [f"{versions.GROUP}/{name}" for name in accepted]:
        given = config["apiVersion"].removeprefix(f"{versions.GROUP}/")
        group = "" if given == api else f"{versions.GROUP}/"
        readable = " and ".join(group + name for name in accepted) or "only a Policy"
        message = f"Kubernetes 1.{minor} does not read {given}; it reads {readable}"
        report.error("api-version", config.at("apiVersion"), message, remedy)


def _validate_named_policy(config: Map, context: Context, read: Read) -> None:
    minor, report = context.minor, context.report
    location, place = references.policy_in_config(config), config.at("algorithmSource")
    if (in_flags := references.policy_in_flags(context.flags)) and minor in versions.HAS_POLICY:
        if minor in versions.POLICY_FLAGS_OVERRIDE_CONFIG:
            location, place = in_flags, Place("--policy-config-file")
        else:
            message = f"makes the scheduler ignore the Policy in its flags: {in_flags}"
            report.warn("policy-ignored", config.place, message, "Name the Policy under algorithmSource.")
    if location is None:
        return
    _check_beside_policy(config, minor, report)
    if location.path and (policy := _read_named_file(location.path, place, read, report)):
        _validate_file(policy, context, read, as_policy=True)


def _check_beside_policy(config: Map, minor: int, report: Report) -> None:
    if minor < POLICY_EXCLUDES_PLUGINS[0]:
        return
    remedy = "Move it into the Policy, or do without the Policy."
    if config.get("extenders"):
        report.warn("policy-wins", config.at("extenders"), "is ignored beside a Policy", remedy)
    profiles = config.get("profiles", [])
    keys = ("plugins", "pluginConfig", "hardPodAffinitySymmetricWeight")
    clashes = [section.at(key) for section in (config, *profiles) for key in keys if section.get(key)]
    for place in (*clashes, *(profile.place for profile in profiles[1:])):
        if minor in POLICY_EXCLUDES_PLUGINS:
            report.error("policy-wins", place, "cannot be set beside a Policy", remedy)
        else:
            report.warn("policy-wins", place, "is overridden by the Policy", remedy)


def _read_named_file(path: str, place: Place, read: Read, report: Report) -> Source | None:
    try:
        source = read(path) if path.isprintable() else None
    except Refused as refused:
        report.extend(refused.findings)
        return None
    if source is None:
        remedy = "Correct the path, or make the file visible to the scheduler."
        report.error("missing-file", place, f"{quote(path)} does not exist, or is not a file", remedy)
    return source


def _convert_remedy(place: Place, minor: int) -> str:
    file = place.source.partition("[")[0] if place.source.startswith("/") else "-"
    render = command("render", "-f", file, "--kube-version", f"1.{minor}")
    return advise("apply -f converts it, and `{}` shows how.", render)
