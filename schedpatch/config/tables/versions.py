"""Kubernetes minor versions, the config formats that each reads, and what an image reference reveals."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from schedpatch.model import KubeVersion

OLDEST_KNOWN = 8
UNKNOWN_NAME_REMEDY = "Check the name. schedpatch passes it to the scheduler unchanged."
GROUP = "kubescheduler.config.k8s.io"
KIND = "KubeSchedulerConfiguration"


def between(first: int, last: int) -> range:
    """Return the Kubernetes minor versions from `first` to `last`, both included."""
    return range(first, last + 1)


def since(first: int) -> range:
    return between(first, 999)


def until(last: int) -> range:
    return between(0, last)


ALWAYS = since(0)
NEVER = range(0)

# Oldest first. Before 1.12 the only way to configure scheduling is a Policy.
API_VERSIONS = {
    "v1alpha1": between(12, 18),
    "v1alpha2": between(18, 18),
    "v1beta1": between(19, 22),
    "v1beta2": between(22, 27),
    "v1beta3": between(23, 28),
    "v1": since(25),
}
POLICY = "Policy"
HAS_POLICY = until(22)
POLICY_FLAGS_OVERRIDE_CONFIG = since(19)
POLICY_EXCLUDES_PLUGINS = between(18, 21)


def apis(first: str = "v1alpha1", last: str = "v1") -> frozenset[str]:
    names = list(API_VERSIONS)
    return frozenset(names[names.index(first) : names.index(last) + 1])


class Dialect(NamedTuple):
    """An apiVersion (or `POLICY`) on one Kubernetes minor version. The schema depends on both."""

    minor: int
    api: str

    def __str__(self) -> str:
        return f"{'a Policy' if self.api == POLICY else self.api} on Kubernetes 1.{self.minor}"


@dataclass(frozen=True)
class Versions:
    """The minor versions and formats that have a given field or plugin."""

    minors: range = ALWAYS
    apis: frozenset[str] = frozenset((*API_VERSIONS, POLICY))

    def __contains__(self, dialect: Dialect) -> bool:
        return dialect.minor in self.minors and dialect.api in self.apis

    def __str__(self) -> str:
        names = [api for api in API_VERSIONS if api in self.apis] or [POLICY]
        spans = [API_VERSIONS.get(api, HAS_POLICY) for api in names]
        first = max(self.minors[0], 0 if POLICY in self.apis else spans[0][0])
        last = min(self.minors[-1], spans[-1][-1])
        if last == ALWAYS[-1]:
            return f"from Kubernetes 1.{first}"
        text = f"up to Kubernetes 1.{last}" if first <= 12 else f"from Kubernetes 1.{first} to 1.{last}"
        text = f"in Kubernetes 1.{first}" if first == last else text
        return text if "v1" in names or names == [POLICY] else f"{text}, in {names[-1]} at the latest"


def accepted_apis(minor: int) -> list[str]:
    """Return the apiVersions that this minor version reads, preferred first."""
    accepted = [api for api, minors in API_VERSIONS.items() if minor in minors]
    # v1alpha2 lived for one release, so it is the last resort.
    return accepted if "v1alpha1" in accepted else accepted[::-1]


def split_image(ref: str) -> tuple[str, str]:
    """Return an image's repository and its tag, which may be empty."""
    name = ref.partition("@")[0]
    repository, colon, tag = name.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (name, "")


def full_image_name(ref: str) -> str:
    """Return the reference with its default registry and tag filled in. A digest replaces the tag."""
    repository, tag = split_image(ref)
    registry, slash, path = repository.partition("/")
    if not slash or (registry != "localhost" and not set(registry) & set(".:")):
        registry, path = "docker.io", repository
    if registry in ("docker.io", "index.docker.io"):
        registry, path = "docker.io", path if "/" in path else f"library/{path}"
    digest = ref.partition("@")[2]
    return f"{registry}/{path}" + (f"@{digest}" if digest else f":{tag or 'latest'}")


def same_image(one: str | None, other: str | None) -> bool:
    return full_image_name(one or "") == full_image_name(other or "")


def plugins_release(ref: str | None) -> tuple[int, int] | None:
    """Return (N, x) for a scheduler-plugins image tagged v0.N.x, or else None."""
    repository, tag = split_image(ref or "")
    match = re.fullmatch(r"v?0\.([1-9][0-9])\.([0-9]{1,4})(?:[-+_].*)?", tag)
    # Mirrors often drop scheduler-plugins from the path, so a v0 tag on kube-scheduler counts too.
    if match and ("scheduler-plugins" in repository or repository.endswith("kube-scheduler")):
        return int(match[1]), int(match[2])
    return None


def version_in_image(ref: str) -> KubeVersion | None:
    if release := plugins_release(ref):
        return KubeVersion(release[0])
    version = KubeVersion.parse(split_image(ref)[1])
    # A tag such as v1.0.2 is a custom build's own version, not that of Kubernetes.
    return version if version and version.minor >= 5 else None


def is_stock(ref: str | None) -> bool:
    """Return whether the image is known to have the in-tree plugins and no others."""
    if ref is None:
        return True
    name = split_image(ref)[0].rpartition("/")[2]
    stock_name = name.startswith(("kube-scheduler", "hardened-kubernetes", "hyperkube"))
    return stock_name and plugins_release(ref) is None and version_in_image(ref) is not None
