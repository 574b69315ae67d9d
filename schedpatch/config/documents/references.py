"""Find the files, Policy, profiles and extenders that a config names. A broken file never raises."""

import functools
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from schedpatch.config.convert.lift import as_v1
from schedpatch.config.documents.reading import read_first
from schedpatch.config.documents.report import Report
from schedpatch.config.documents.scalars import parse_bool
from schedpatch.config.documents.schema_reader import SchemaReader
from schedpatch.config.documents.tree import Map, Place, clone, dig
from schedpatch.config.tables import schema
from schedpatch.config.tables.plugins import IN_TREE
from schedpatch.config.tables.versions import POLICY_FLAGS_OVERRIDE_CONFIG
from schedpatch.model import KubeVersion, Refused, Source

_NAMESPACE = "kube-system"
_ABSOLUTE_PATH = re.compile(r"(?:file://|unix://)?(/\w[\w .,+=@/-]{0,250})")


@dataclass(frozen=True)
class PolicyLocation:
    """Where a Policy is stored: in a file, or at the key `policy.cfg` of a ConfigMap."""

    path: str | None = None
    namespace: str = _NAMESPACE
    configmap: str | None = None

    def __str__(self) -> str:
        return self.path or f"ConfigMap {self.namespace}/{self.configmap}"


def read_leniently(source: Source) -> Map:
    """Return the fields of the file that fit any version's schema, and drop the rest."""
    document: Map = clone(_conformed(source))
    return document


@functools.lru_cache(maxsize=3)  # One change asks about the same few files dozens of times.
def _conformed(source: Source) -> Map:
    try:
        document: Map = read_first(source).value
    except Refused:
        return Map(Place(source.name))
    SchemaReader(Report()).conform(document, schema.CONFIG)
    return document


def policy_location(
    version: KubeVersion, flags: Mapping[str, str], config: Source | None
) -> PolicyLocation | None:
    """Return where the flags or the config name a Policy, even if this version cannot use one."""
    if config is None:
        return policy_in_flags(flags)
    from_flags = policy_in_flags(flags) if version.minor in POLICY_FLAGS_OVERRIDE_CONFIG else None
    return from_flags or policy_in_config(read_leniently(config))


def policy_in_flags(flags: Mapping[str, str]) -> PolicyLocation | None:
    path, configmap = flags.get("policy-config-file"), flags.get("policy-configmap")
    if configmap and not parse_bool(flags.get("use-legacy-policy-config", "")):
        return PolicyLocation(None, flags.get("policy-configmap-namespace") or _NAMESPACE, configmap)
    return PolicyLocation(path) if path else None


def policy_in_config(config: Map) -> PolicyLocation | None:
    file, configmap = (config.dig("algorithmSource", "policy", key) for key in ("file", "configMap"))
    if path := dig(file, "path"):
        return PolicyLocation(str(path))
    if name := dig(configmap, "name"):
        return PolicyLocation(None, configmap.get("namespace") or _NAMESPACE, name)
    return None


def kubeconfig_in(config: Source) -> str | None:
    return read_leniently(config).dig("clientConnection", "kubeconfig") or None


def profiles_in(config: Source) -> dict[str, dict[str, Any]]:
    """Return the profiles by name. A v1alpha1 config counts as one profile."""
    document = read_leniently(config)
    v1alpha1_profile = {key: document[key] for key in schema.PROFILE if key in document}
    profiles = document.get("profiles") or [v1alpha1_profile]
    return {profile.get("schedulerName") or schema.DEFAULT_PROFILE: profile for profile in profiles}


def files_named(config: Source) -> list[str]:
    """Return the paths of the kubeconfig, the Policy and the extenders' TLS files."""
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


def paths_in_arguments(config: Mapping[str, Any]) -> Iterator[tuple[str, Place]]:
    """Yield each absolute path in the arguments of a plugin that is not built in."""

    def walk(value: Any, place: Place) -> Iterator[tuple[str, Place]]:
        if isinstance(value, Map):
            for key in value:
                yield from walk(value[key], value.at(key))
        elif isinstance(value, list):
            for item in value:
                yield from walk(item, place)
        elif isinstance(value, str) and (path := _ABSOLUTE_PATH.fullmatch(value)):
            yield posixpath.normpath(path[1]), place

    for profile in config.get("profiles", [config]):
        for entry in profile.get("pluginConfig", ()):
            if entry.name not in IN_TREE:
                yield from walk(entry.get("args"), entry.place)


def extenders_in(source: Source) -> list[dict[str, Any]]:
    """Return the extenders of a config or a Policy, in v1 form."""
    return [as_v1(extender) for extender in read_leniently(source).get("extenders", ())]
