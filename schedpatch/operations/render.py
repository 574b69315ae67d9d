"""Rendering for a stock node of some distro, with no node at hand."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from schedpatch.config import documents
from schedpatch.config.checks.launch import check_flags
from schedpatch.config.compose import compose
from schedpatch.config.tables.access import rbac_objects
from schedpatch.model import (
    CONFIG_FILE,
    POLICY_FILE,
    Base,
    Finding,
    KubeVersion,
    Patch,
    Rendering,
    Target,
    refusal,
)
from schedpatch.operations.session import distro_named
from schedpatch.wiring import formats
from schedpatch.wiring.protocol import Distro
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS


@dataclass(frozen=True)
class RenderResult:
    """A config, or a distro's form of it, and what there is to say about it."""

    text: str = field(metadata={"masked": False})
    """The file itself."""
    findings: list[Finding]


def render(
    distros: Sequence[Distro],
    patches: Sequence[Patch],
    version: KubeVersion,
    distro_name: str | None,
    form: str,
) -> tuple[str, list[Finding]]:
    form = form.lower()
    owner = next((distro for distro in distros if form in distro.formats), None)
    if owner is None and form not in COMMON_FORMATS:
        known = ", ".join(format_names(distros))
        raise refusal("bad-format", f"there is no format called {form}", remedy=f"Use one of: {known}.")
    distro = distro_named(distros, distro_name) if distro_name else owner or distros[0]
    if owner not in (None, distro):
        message = f"the {form} format is not for {distro_name}"
        raise refusal("bad-format", message, remedy="Leave --distro out.")
    target = distro.target(version) if distro.target else replace(_stock(distros, version), kubeconfig=None)
    text, rendering = (owner.formats if owner else COMMON_FORMATS)[form](target, patches)
    image = rendering.needs.image.ref if rendering.needs.image else None
    lacking = (each for patch in patches for each in check_flags(patch.flags, version, image, patch.origin))
    return text, [*rendering.findings, *(replace(each.waived(), forceable=False) for each in lacking)]


def format_names(distros: Sequence[Distro]) -> list[str]:
    return [*COMMON_FORMATS, *(name for distro in distros for name in distro.formats)]


def _stock(distros: Sequence[Distro], version: KubeVersion) -> Target:
    return next(distro.target(version) for distro in distros if distro.target)


def _config(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    rendering = compose(target, Base(), patches)
    needs, files = rendering.needs, rendering.files
    flags = formats.flags_of(rendering)
    also = [
        *(f"the flag --{name}={value}" for name, value in flags.items() if name not in PATH_FLAGS),
        *(f"a mount for {path}" for path in needs.files),
        *([f"the image {needs.image.ref}"] if needs.image else []),
        *(["dnsPolicy ClusterFirstWithHostNet"] if needs.cluster_dns else []),
    ]
    notes = [f"besides this file, the scheduler needs {', '.join(also)}"] if also else []
    if len(files) > 1:
        notes.append(
            "the second document is the Policy, which must be saved as "
            f"{target.config_dir}/{POLICY_FILE}; --format policy prints it alone"
        )
    text = "---\n".join(files[name] for name in (CONFIG_FILE, POLICY_FILE) if name in files)
    findings = (*rendering.findings, *(Finding("note", "also-needed", note) for note in notes))
    return text, replace(rendering, findings=findings)


def _policy(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    rendering = compose(target, Base(), patches)
    if POLICY_FILE not in rendering.files:
        message = f"on {target.version} these patches are written as a config, with no Policy"
        raise refusal("no-policy", message, remedy="Leave --format out.")
    return rendering.files[POLICY_FILE], rendering


def _extenders(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    rendering = compose(target, Base(), patches)
    name = POLICY_FILE if POLICY_FILE in rendering.files else CONFIG_FILE
    written = formats.data_of(rendering, name)
    if not written.get("extenders"):
        raise refusal("no-extenders", "these patches have no extender", remedy="Add one with --extender.")
    stock = formats.data_of(compose(target, Base(), ()), name)
    left_out = [key for key in written if key != "extenders" and written[key] != stock.get(key)]
    warnings = [Finding("warning", "left-out", f"the extenders format leaves out {key}") for key in left_out]
    text = documents.dump({"extenders": written["extenders"]})
    return text, replace(rendering, findings=(*rendering.findings, *warnings))


def _rbac(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    # RBAC is rendered ahead of the image that needs it, so any build's plugins are allowed.
    rendering = compose(replace(target, image="a custom build"), Base(), patches)
    if not rendering.rules:
        return "# These patches need no access beyond the stock scheduler's.\n", rendering
    return "---\n".join(map(documents.dump, rbac_objects(rendering.rules))), rendering


COMMON_FORMATS: dict[str, formats.Format] = {
    "config": _config,
    "policy": _policy,
    "extenders": _extenders,
    "rbac": _rbac,
}
