"""Rules for extenders, alone and together."""

import base64

from schedpatch.config import urls
from schedpatch.config.checks.context import Context, is_label_key
from schedpatch.config.documents import Map, format_duration, nanoseconds_in, quote
from schedpatch.config.tables.schema import TLS_DATA, TLS_FILES

_VERBS = ("filterVerb", "preemptVerb", "prioritizeVerb", "bindVerb")
_PARSES_CA_SINCE = 22
IGNORABLE_BIND_SINCE = 30
_MILLISECOND = 10**6


def check_extenders(extenders: list[Map], context: Context) -> None:
    seen: dict[tuple[str, ...], Map] = {}
    for extender in extenders:
        _check_extender(extender, context)
        calls = (urls.canonical(extender.get("urlPrefix", "")), *(extender.get(verb, "") for verb in _VERBS))
        if (first := seen.setdefault(calls, extender)) is not extender:
            message = f"repeats the extender at {first.place.position}, so it is called twice for each pod"
            context.report.warn("duplicate-extender", extender.place, message, "Keep one of them.")
    binders = [extender for extender in extenders if extender.get("bindVerb")]
    for binder in binders[1:]:
        message = f"only one extender can bind, but {_describe(binders[0])} and {_describe(binder)} both do"
        context.report.error("two-binders", binder.at("bindVerb"), message, "Remove one, or its bindVerb.")
    managed = [resource for extender in extenders for resource in extender.get("managedResources", ())]
    context.check_unique(managed, "the managed resource")
    for resource in managed:
        if not _is_extended_resource(resource.name):
            message = f"{quote(resource.name)} is not an extended resource"
            remedy = "Use a name such as example.com/gpu, outside kubernetes.io."
            context.bad_value(resource, "name", message, remedy)


def ignored_resources(extenders: list[Map]) -> list[Map]:
    managed = (resource for extender in extenders for resource in extender.get("managedResources", ()))
    return [resource for resource in managed if resource.get("ignoredByScheduler")]


def _describe(extender: Map) -> str:
    return f"{quote(urls.without_password(extender.get('urlPrefix', '')))} from {extender.place.owner}"


def _is_extended_resource(name: str) -> bool:
    is_native = "/" not in name or "kubernetes.io/" in name or name.startswith("requests.")
    return not is_native and is_label_key(f"requests.{name}")


def _check_extender(extender: Map, context: Context) -> None:
    report = context.report
    if problem := urls.url_problem(extender.get("urlPrefix", "")):
        remedy = "Write it like http://127.0.0.1:8889."
        report.error_in_patch("bad-url", extender.at("urlPrefix"), f"urlPrefix {problem}", remedy)
    if not any(extender.get(verb) for verb in _VERBS) and not ignored_resources([extender]):
        remedy = f"Set at least one of {', '.join(_VERBS)}."
        report.error_in_patch("idle-extender", extender.place, "has no verb, so it is never called", remedy)
    if extender.get("prioritizeVerb") and extender.get("weight", 0) <= 0:
        message = "an extender with a prioritizeVerb needs a positive weight"
        context.bad_value(extender, "weight", message, "Set weight: 1.")
    if extender.get("bindVerb") and extender.get("ignorable") and context.minor < IGNORABLE_BIND_SINCE:
        message = (
            f"does not cover bindVerb before Kubernetes 1.{IGNORABLE_BIND_SINCE}: "
            "while this extender is down, the pods that it binds stay pending"
        )
        remedy = "Remove bindVerb, or limit the extender with managedResources."
        if not extender.get("managedResources"):
            report.warn("ignorable-binder", extender.at("ignorable"), message, remedy)
    nanoseconds = nanoseconds_in(extender.get("httpTimeout", 0))
    if nanoseconds and nanoseconds < _MILLISECOND:
        message = f"is {format_duration(nanoseconds)}, which no extender can meet"
        meant = nanoseconds if nanoseconds <= 60 else 15
        remedy = f"A bare number counts nanoseconds. Write {meant}s, or in a Policy, {meant}000000000."
        report.error_in_patch("bad-value", extender.at("httpTimeout"), message, remedy)
    if tls := extender.get("tlsConfig"):
        _check_tls(tls, context)


def _check_tls(tls: Map, context: Context) -> None:
    report = context.report
    cert, key, ca = (bool(tls.get(f"{part}File") or tls.get(f"{part}Data")) for part in ("cert", "key", "ca"))
    if ca and tls.get("insecure"):
        context.bad_value(tls, "insecure", "cannot be true when a CA is given", "Remove one of them.")
    if cert != key:
        message = "needs both a certificate and its key; one alone is not used"
        report.error_in_patch("bad-value", tls.place, message, "Give both, as files or as data.")
    for name in TLS_DATA:
        if tls.get(name) and b"-----BEGIN " not in base64.b64decode(tls[name] + "=="):
            is_ignored = name == "caData" and context.minor < _PARSES_CA_SINCE
            add_finding = report.error_in_patch if is_ignored else report.error
            add_finding("bad-value", tls.at(name), "is not PEM", "Encode the PEM file with `base64 -w0`.")
    for name in TLS_FILES:
        path = tls.get(name)
        if path and tls.at(name).patch and not (path.startswith("/") and path.isprintable()):
            context.bad_value(tls, name, "must be an absolute path", "Give the file's path on the node.")
