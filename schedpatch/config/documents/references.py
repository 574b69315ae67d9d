"""What a config or a command line points at. Lenient: these read broken files too, and never raise."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from schedpatch.config.convert.lift import as_v1
from schedpatch.config.documents.reading import read_first
from schedpatch.config.documents.report import Report
from schedpatch.config.documents.scalars import parse_bool
from schedpatch.config.documents.schema_reader import SchemaReader
from schedpatch.config.documents.tree import Map, Place, dig
from schedpatch.config.tables import schema
from schedpatch.config.tables.versions import since
from schedpatch.model import KubeVersion, Refused, Source

POLICY_FLAGS_BEAT_CONFIG = since(19)
_NAMESPACE = "kube-system"


@dataclass(frozen=True)
class PolicyLocation:
    """A file, or the key `policy.cfg` of a ConfigMap."""

    path: str | None = None
    namespace: str = _NAMESPACE
    configmap: str | None = None

    def __str__(self) -> str:
        return self.path or f"ConfigMap {self.namespace}/{self.configmap}"


def read_leniently(source: Source) -> Map:
    """Whatever in the file fits some version's schema."""
    try:
        document: Map = read_first(source).value
    except Refused:
        return Map(Place(source.name))
    SchemaReader(Report()).conform(document, schema.CONFIG)
    return document


def policy_location(
    version: KubeVersion, flags: Mapping[str, str], config: Source | None
) -> PolicyLocation | None:
    """The Policy that the scheduler uses or, on a version that has none, is stuck on."""
    if config is None:
        return policy_in_flags(flags)
    from_flags = policy_in_flags(flags) if version.minor in POLICY_FLAGS_BEAT_CONFIG else None
    return from_flags or policy_in_config(read_leniently(config))


def policy_in_flags(flags: Mapping[str, str]) -> PolicyLocation | None:
    path, configmap = flags.get("policy-config-file"), flags.get("policy-configmap")
    if configmap and not parse_bool(flags.get("use-legacy-policy-config", "")):
        return PolicyLocation(None, flags.get("policy-configmap-namespace") or _NAMESPACE, configmap)
    return PolicyLocation(path) if path else None


def policy_in_config(config: Map) -> PolicyLocation | None:
    for_file, for_map = (config.dig("algorithmSource", "policy", key) for key in ("file", "configMap"))
    if path := dig(for_file, "path"):
        return PolicyLocation(str(path))
    if name := dig(for_map, "name"):
        return PolicyLocation(None, for_map.get("namespace") or _NAMESPACE, name)
    return None


def kubeconfig_in(config: Source) -> str | None:
    return read_leniently(config).dig("clientConnection", "kubeconfig") or None


def profiles_in(config: Source) -> dict[str, dict[str, Any]]:
    """By name. A v1alpha1 config is its own profile."""
    document = read_leniently(config)
    only = {key: document[key] for key in schema.PROFILE if key in document}
    profiles = document.get("profiles") or [only]
    return {profile.get("schedulerName") or schema.DEFAULT_PROFILE: profile for profile in profiles}


def files_named(config: Source) -> list[str]:
    """The kubeconfig, the Policy file and the extenders' TLS files."""
    document = read_leniently(config)
    paths = [
        document.dig("clientConnection", "kubeconfig"),
        document.dig("algorithmSource", "policy", "file", "path"),
        *(path for path, _ in tls_files(document)),
    ]
    return [path for path in dict.fromkeys(paths) if path]


def tls_files(document: Map) -> list[tuple[str, Place]]:
    settings = [extender.child("tlsConfig") for extender in document.get("extenders", ())]
    return [(tls[key], tls.at(key)) for tls in settings for key in schema.TLS_FILES if tls.get(key)]


def extenders_in(source: Source) -> list[dict[str, Any]]:
    """The extenders of a config or a Policy, spelt as in v1."""
    return [as_v1(extender) for extender in read_leniently(source).get("extenders", ())]
