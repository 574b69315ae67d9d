"""Kubernetes minors, the config formats each one reads, and what an image reference says about them."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from schedpatch.model import KubeVersion

OLDEST_KNOWN = 8
NEWEST_KNOWN = 37
NEWEST_MEASURED = 34
"""The tables were checked against real schedulers up to here. A later one may have more than they say."""
BINARY_JUDGES = "Check the name. It is passed on for the scheduler to judge."
GROUP = "kubescheduler.config.k8s.io"
KIND = "KubeSchedulerConfiguration"

Span = range
"""A run of Kubernetes minors."""


def between(first: int, last: int) -> Span:
    return range(first, last + 1)


def since(first: int) -> Span:
    return between(first, 999)


def until(last: int) -> Span:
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


def apis(first: str = "v1alpha1", last: str = "v1") -> frozenset[str]:
    names = list(API_VERSIONS)
    return frozenset(names[names.index(first) : names.index(last) + 1])


class Dialect(NamedTuple):
    """An apiVersion (or `POLICY`) as one minor reads it. Neither alone fixes the schema."""

    minor: int
    api: str

    def __str__(self) -> str:
        return f"{'a Policy' if self.api == POLICY else self.api} on Kubernetes 1.{self.minor}"


@dataclass(frozen=True)
class Era:
    """The dialects that have some field or plugin."""

    minors: Span = ALWAYS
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
    """The apiVersions that this minor reads, best first."""
    accepted = [api for api, minors in API_VERSIONS.items() if minor in minors]
    # v1alpha2 lived for one release, so it is the last resort.
    return accepted if "v1alpha1" in accepted else accepted[::-1]


def split_image(ref: str) -> tuple[str, str]:
    """The repository and the tag, which may be empty. A registry's port is not a tag."""
    name = ref.partition("@")[0]
    repository, colon, tag = name.rpartition(":")
    return (repository, tag) if colon and "/" not in tag else (name, "")


def full_image_name(ref: str) -> str:
    """With the registry and the tag that a runtime assumes. A digest makes the tag irrelevant."""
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
    """(N, x) for a scheduler-plugins image tagged v0.N.x."""
    repository, tag = split_image(ref or "")
    match = re.fullmatch(r"v?0\.([1-9][0-9])\.([0-9]{1,4})(?:[-+_].*)?", tag)
    # Mirrors often flatten the path, which leaves the tag as the only sign.
    if match and ("scheduler-plugins" in repository or repository.endswith("kube-scheduler")):
        return int(match[1]), int(match[2])
    return None


def version_in_image(ref: str) -> KubeVersion | None:
    if release := plugins_release(ref):
        return KubeVersion(release[0])
    version = KubeVersion.parse(split_image(ref)[1])
    # A tag such as v1.0.2 is a custom build's own number.
    return version if version and version.minor >= 5 else None


def is_stock(ref: str | None) -> bool:
    """Whether the image is known to hold the in-tree plugins and no others."""
    if ref is None:
        return True
    name = split_image(ref)[0].rpartition("/")[2]
    stock_name = name.startswith(("kube-scheduler", "hardened-kubernetes", "hyperkube"))
    return stock_name and plugins_release(ref) is None and version_in_image(ref) is not None
