"""Turn a SchedulerPatch's spec into a patch. Each field works like the option of the same name."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Struct

from schedpatch.config import extender_defaults, patches, presets, scoring, urls
from schedpatch.config.documents import choose_from, dig, dump, load, mappings_in
from schedpatch.config.documents.parser import MAX_DEPTH
from schedpatch.config.scoring import Scoring
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.model import (
    ALLOWABLE,
    RESOURCE_PREFIX,
    Code,
    Finding,
    Patch,
    Refused,
    Rendering,
    Source,
    refusal,
)
from schedpatch.model.patch import CLUSTER_ORIGIN

T = TypeVar("T")
ReadConfigMap = Callable[[str, str], dict[str, str]]
"""Returns a ConfigMap's data, given its name and namespace."""
CA_MISSING: Code = "ca-missing"
MAX_BYTES = 64 * 1024
MAX_CONFIG_BYTES = 512 * 1024
"""Half of what can be read back, to leave room for other patches."""
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_SUBDOMAIN = re.compile(r"[a-z0-9][-.a-z0-9]{0,252}")


class Service(Struct):
    namespace: str
    name: str
    port: int | None = None
    path: str = ""


class ConfigMapKey(Struct):
    namespace: str
    name: str
    key: str = "ca.crt"


class Extender(Struct, rename="camel"):
    preset: str = ""
    service: Service | None = None
    url: str = ""
    ca_bundle: str = ""
    ca_config_map: ConfigMapKey | None = None
    settings: dict[str, Any] = msgspec.field(default_factory=dict)


class Spread(Struct, rename="camel"):
    key: str
    max_skew: int = 1


class Spec(Struct, rename="camel"):
    extender: Extender | None = None
    scoring: str = ""
    weights: dict[str, int] = msgspec.field(default_factory=dict)
    fill_to: int | None = None
    profile: str = ""
    spread: tuple[Spread, ...] = ()
    config: dict[str, Any] = msgspec.field(default_factory=dict)
    allow: tuple[str, ...] = ()
    preview: bool = False


CHOICES: dict[tuple[str, ...], Callable[[], list[str]]] = {
    ("scoring",): lambda: list(scoring.STRATEGIES),
    ("extender", "preset"): lambda: [each.name for each in presets.catalog()],
    ("allow",): lambda: list(ALLOWABLE),
}
"""The fields of a spec that take only certain words."""


def patch_name(name: str) -> str:
    return RESOURCE_PREFIX + name


def inline_ca_bundle(name: str, spec: Any, read: ReadConfigMap) -> dict[str, Any]:
    """Return the spec with any `caConfigMap` replaced by a `caBundle`, so that it is self-contained."""
    extender, where = _parse_spec(name, spec).extender, _where(name, "spec.extender.caConfigMap")
    if not (extender and (source := extender.ca_config_map)):
        return dict(spec)
    if extender.ca_bundle:
        raise refusal("bad-value", "cannot be given beside caBundle", where=where, remedy="Keep one of them.")
    if not (_LABEL.fullmatch(source.namespace) and _SUBDOMAIN.fullmatch(source.name)):
        raise refusal("bad-value", "does not name a ConfigMap", where=where, remedy="Check the name.")
    # Copy only certificates. Otherwise whoever can create a SchedulerPatch could read any ConfigMap.
    if not (certificates := _CERTIFICATE.findall(read(source.name, source.namespace).get(source.key, ""))):
        message = f"there is no certificate at {source.key} in the ConfigMap {source.namespace}/{source.name}"
        raise refusal(CA_MISSING, message, where=where, remedy="Create it, or check the names.")
    bundle = base64.b64encode("".join(f"{each}\n" for each in certificates).encode()).decode()
    rest = {key: value for key, value in spec["extender"].items() if key != "caConfigMap"}
    return {**spec, "extender": rest | {"caBundle": bundle}}


def to_patch(name: str, spec: Any) -> Patch:
    """Build a patch from a spec whose CA is inlined. `compose` checks the fields later."""
    parsed = _parse_spec(name, spec)
    parts: dict[str, Any] = {}
    if parsed.extender:
        parts["extender"] = _extender(name, parsed.extender)
    parts |= _scoring_parts(name, parsed)
    if parsed.config:
        parts["config"] = parsed.config
    if not parts:
        remedy = "Give it an extender, scoring, spread or config."
        raise refusal("empty", "asks for nothing", where=_where(name, "spec"), remedy=remedy)
    allow = tuple(sorted({_build(name, "allow", patches.allowed_code, each) for each in parsed.allow}))
    return Patch(patch_name(name), CLUSTER_ORIGIN + name, dump(parts), owner="agent", allow=allow)


def _scoring_parts(name: str, spec: Spec) -> dict[str, Any]:
    partners = {"weights": spec.scoring, "fillTo": spec.scoring, "profile": spec.scoring or spec.spread}
    for key, value in zip(partners, (spec.weights, spec.fill_to is not None, spec.profile), strict=True):
        if value and not partners[key]:
            raise refusal(
                "bad-option",
                "goes with scoring",
                where=_where(name, f"spec.{key}"),
                remedy="Add scoring: pack.",
            )
    parts, profile = {}, spec.profile and _build(name, "profile", scoring.profile_name, spec.profile)
    if spec.scoring:
        chosen = _build(name, "scoring", Scoring.named, spec.scoring)
        for resource, weight in spec.weights.items():
            chosen = _build(name, f"weights.{resource}", chosen.with_weight, f"{resource}={weight}")
        if spec.fill_to is not None:
            chosen = _build(name, "fillTo", chosen.with_ceiling, str(spec.fill_to))
        parts["scoring"] = _document(chosen.patch(profile))
    for index, each in enumerate(spec.spread):
        part, build = f"spread[{index}]", partial(scoring.spread_patch, profile=profile)
        parts[part] = _document(_build(name, part, build, f"{each.key}:{each.max_skew}"))
    return parts


def check_size(rendering: Rendering, patches: Sequence[Patch]) -> None:
    if patches and any(len(text) > MAX_CONFIG_BYTES for text in rendering.files.values()):
        message = f"would make the scheduler's config larger than {MAX_CONFIG_BYTES // 1024} KiB"
        raise refusal("too-large", message, where=patches[-1].origin, remedy="Remove what is not needed.")


def extenders_of(patch: Patch) -> list[dict[str, Any]]:
    parts = _document(patch)
    return mappings_in([parts.get("extender")]) + mappings_in(dig(parts, "config", "extenders"))


def profiles_of(patch: Patch) -> list[str]:
    """Return the names of the profiles in the patch's `config`."""
    profiles = mappings_in(dig(_document(patch), "config", "profiles"))
    return [each.get("schedulerName") or DEFAULT_PROFILE for each in profiles]


def written_urls(extenders: Iterable[dict[str, Any]], addresses: Mapping[str, str]) -> Iterator[str]:
    """Yield the extenders' URLs as the config has them, with cluster IPs in place of Service names."""
    for url in (str(each.get("urlPrefix", "")) for each in extenders):
        address = addresses.get(urls.host_of(url))
        yield urls.at_address(url, address) if address else url


def _parse_spec(name: str, spec: Any) -> Spec:
    where = _where(name, "spec")
    if _is_deeper(spec, MAX_DEPTH):
        message = f"is nested deeper than the limit of {MAX_DEPTH} levels"
        raise refusal("too-deep", message, where=where, remedy="No scheduler setting is nested so deeply.")
    if len(json.dumps(spec)) > MAX_BYTES:
        message = f"is larger than the limit of {MAX_BYTES // 1024} KiB"
        raise refusal("too-large", message, where=where, remedy="Split it, or use a shorter CA bundle.")
    if unknown := list(_unknown_fields(spec, Spec, where)):
        raise Refused(*unknown)
    try:
        return msgspec.convert(spec, Spec)
    except msgspec.ValidationError as error:
        message, _, path = str(error).partition(" - at `$")
        remedy = "See `kubectl explain schedulerpatch.spec --recursive`."
        raise refusal("wrong-type", message, where=where + path.rstrip("`"), remedy=remedy) from None


def _is_deeper(value: Any, levels: int) -> bool:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels < 0 or any(_is_deeper(each, levels - 1) for each in children)


def _unknown_fields(value: Any, kind: Any, where: str) -> Iterator[Finding]:
    """Yield an error for each unknown field. Before 1.25 the API server lets them in."""
    struct = next((each for each in (kind, *get_args(kind)) if hasattr(each, "__struct_fields__")), None)
    if struct and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _unknown_fields(item, struct, f"{where}[{index}]")
    elif struct and isinstance(value, dict):
        fields = {each.encode_name: each.type for each in msgspec.structs.fields(struct)}
        for key, item in value.items():
            if key in fields:
                yield from _unknown_fields(item, fields[key], f"{where}.{key}")
            else:
                remedy = choose_from(key, fields)
                yield Finding("error", "unknown-field", "is not a known field", f"{where}.{key}", remedy)


def _extender(name: str, given: Extender) -> dict[str, Any]:
    where = _where(name, "spec.extender")
    preset = _build(name, "extender.preset", patches.preset_named, given.preset or patches.DEFAULT_PRESET)
    extender = dict(preset.extender)
    addresses = [each for each in (given.service, given.url, given.settings.get("urlPrefix")) if each]
    if len(addresses) > 1 or not (addresses or (given.preset and "urlPrefix" in extender)):
        raise refusal("bad-url", "needs one address", where=where, remedy="Give either service or url.")
    tls = given.settings.get("tlsConfig") or {}
    if given.ca_bundle:
        tls = _with_ca(tls, given.ca_bundle, where)
    if addresses:
        is_https = given.settings.get("enableHTTPS", bool(tls) or extender.get("enableHTTPS"))
        url = _url_of(given.service, bool(is_https), where) if given.service else str(addresses[0]).strip()
        patches.set_url(extender, url, where)
    if given.ca_bundle and not urls.is_https(extender["urlPrefix"]):
        message = "has a CA, which would go unused without TLS"
        raise refusal("bad-url", message, where=where, remedy="Use https://, or leave the CA out.")
    connection = {"urlPrefix": extender["urlPrefix"]} | ({"tlsConfig": tls} if tls else {})
    if not tls and (extender.get("tlsConfig") or {}).keys() == {"caFile"}:
        message = f"needs the CA of {preset.name}, to check its certificate"
        remedy = "Give caBundle or caConfigMap, or do without the check: settings.tlsConfig.insecure."
        raise refusal("bad-value", message, where=where, remedy=remedy)
    extender |= given.settings | connection
    if isinstance(tls, dict) and isinstance(extender.get("httpTimeout", ""), str):  # Or `compose` refuses it.
        extender_defaults.settle(extender, given.settings)
    return extender


def _with_ca(tls: Any, bundle: str, where: str) -> dict[str, Any]:
    if not isinstance(tls, dict) or "caData" in tls:
        message = "has a CA, so settings.tlsConfig must be a mapping that has none"
        raise refusal("bad-value", message, where=where, remedy="Give the CA once.")
    try:
        is_pem = _CERTIFICATE.search(base64.b64decode(bundle).decode("latin-1"))
    except ValueError:
        is_pem = None
    if not is_pem:
        message, remedy = "is not a PEM certificate in base64", "Encode the PEM file with `base64 -w0`."
        raise refusal("bad-value", message, where=f"{where}.caBundle", remedy=remedy)
    return tls | {"caData": "".join(bundle.split())}


def _url_of(service: Service, is_https: bool, where: str) -> str:
    if not (_LABEL.fullmatch(service.namespace) and _LABEL.fullmatch(service.name)):
        remedy = "Give its name and its namespace, each without dots."
        raise refusal("bad-value", "does not name a Service", where=f"{where}.service", remedy=remedy)
    if service.port is not None and not 0 < service.port < 2**16:
        raise refusal("bad-value", "is not a port", where=f"{where}.service.port", remedy="Use 1 to 65535.")
    port = "" if service.port is None else f":{service.port}"
    path = f"/{service.path.lstrip('/')}" if service.path else ""
    return f"{'https' if is_https else 'http'}://{service.name}.{service.namespace}.svc{port}{path}"


def _build(name: str, part: str, build: Callable[[str], T], value: str) -> T:
    """Call an option's builder, and report its refusal at the matching field of the resource."""
    try:
        return build(value)
    except Refused as refused:
        finding, where = refused.findings[0], _where(name, f"spec.{part}")
        raise refusal(finding.code, finding.message, where=where, remedy=finding.remedy) from None


def _document(patch: Patch) -> dict[str, Any]:
    return dict(load(Source(patch.origin, patch.text)))


def _where(name: str, path: str) -> str:
    return f"{CLUSTER_ORIGIN}{name}: {path}"
