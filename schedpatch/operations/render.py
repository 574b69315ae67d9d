"""Rendering a config, or a distro's form of it: for a stock node, or for what is recorded on this one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

from schedpatch.config import documents
from schedpatch.config.adoption import mounts_for
from schedpatch.config.checks.launch import check_flags, check_gate_needs
from schedpatch.config.compose import compose
from schedpatch.config.documents import choose_from, references
from schedpatch.config.documents.wrappers import NO_CONFIG
from schedpatch.config.tables.access import rbac_objects
from schedpatch.model import Finding, Patch, Refused, Rendering, Target, errors_in, refusal
from schedpatch.model.node import CONFIG_FILE, POLICY_FILE
from schedpatch.model.patch import NO_BASE
from schedpatch.operations import requests
from schedpatch.operations.change import base
from schedpatch.operations.change.planning import target_for
from schedpatch.operations.patch_input import PatchInput
from schedpatch.operations.requests import DesiredState
from schedpatch.operations.session import Session, distro_named, parse_version
from schedpatch.wiring import formats
from schedpatch.wiring.protocol import Distro, on_host
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS


@dataclass(frozen=True)
class RenderResult:
    """A rendered config, or a distro's own format, and the findings about it."""

    text: str = field(metadata={"masked": False})
    findings: list[Finding]


def for_stock_node(
    distros: Sequence[Distro], given: PatchInput, kube_version: str | None, distro_name: str | None, name: str
) -> RenderResult:
    remedy = "Give --kube-version, such as 1.34, for a stock node, or --from-node for this one."
    if not kube_version:
        raise refusal("bad-option", "is needed without a node", where="--kube-version", remedy=remedy)
    if given.prune:
        raise refusal("bad-option", "needs a node", where="--prune", remedy=remedy)
    patches, version = given.standalone(), parse_version(kube_version)
    if (
        distro_name
        and name.lower() in COMMON_FORMATS
        and (own := distro_named(distros, distro_name).default_format) != "config"
    ):
        name = own
    format_distro, write = _find_format(distros, name, distro_name)
    distro = distro_named(distros, distro_name) if distro_name else format_distro or distros[0]
    stock = next(each.target for each in (distro, *distros) if each.target)(version)
    target = stock if distro.target else replace(stock, kubeconfig=None)
    return _render(write, target, patches, given.findings)


def for_this_node(session: Session, given: PatchInput, format_name: str) -> RenderResult:
    """Render what `apply` would leave here, with the base and with the mounts that the base needs."""
    state = session.store.state()
    wiring = session.detect(state)
    _, write = _find_format(session.distros, format_name, wiring.node.distro)
    desired = requests.apply(given).desired_state(wiring, state) or DesiredState.unchanged(state)
    found, base_findings = base.read(session, wiring, state)
    if errors_in(base_findings):
        raise Refused(*(replace(each, forceable=False) for each in base_findings))
    target, patches = target_for(wiring, state, found, desired.patches), list(desired.patches)
    for source in filter(None, (found.config, found.policy)):
        if mounts := mounts_for(references.read_leniently(source), partial(on_host, wiring)):
            patches.append(Patch(source.name, source.name, mounts=mounts))
    target = replace(target, base=replace(found, is_unwired=True))
    return _render(write, target, patches, [*given.findings, *base_findings])


def _find_format(
    distros: Sequence[Distro], format_name: str, distro_name: str | None
) -> tuple[Distro | None, formats.Format]:
    format_name = format_name.lower()
    format_distro = next((distro for distro in distros if format_name in distro.formats), None)
    if format_distro is None and format_name not in COMMON_FORMATS:
        remedy = choose_from(format_name, format_names(distros))
        raise refusal("bad-format", f"there is no format called {format_name}", remedy=remedy)
    if format_distro and distro_name and format_distro is not (distro := distro_named(distros, distro_name)):
        message = f"the {format_name} format is not for {distro_name}"
        remedy = f"Use one of: {', '.join((*COMMON_FORMATS, *distro.formats))}."
        raise refusal("bad-format", message, remedy=remedy, retry="no --distro")
    return format_distro, (format_distro.formats if format_distro else COMMON_FORMATS)[format_name]


def _render(
    write: formats.Format, target: Target, patches: Sequence[Patch], notes: list[Finding]
) -> RenderResult:
    text, rendering = write(target, patches)
    image = rendering.needs.image.ref if rendering.needs.image else target.image
    errors = (check_flags(patch.flags, target.version, image, patch.origin) for patch in patches)
    unmet = check_gate_needs(rendering.needs.applied_to(target.flags), target.version, "--scheduler-arg")
    warnings = (replace(each.as_warning(), forceable=False) for each in chain(*errors, unmet))
    return RenderResult(text, [*notes, *rendering.findings, *warnings])


def format_names(distros: Sequence[Distro]) -> list[str]:
    return [*COMMON_FORMATS, *(name for distro in distros for name in distro.formats)]


def _config(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    rendering = compose(target, target.base, patches)
    needs, files = rendering.needs, rendering.files
    flags = formats.flags_of(rendering)
    extras = [
        *(f"the flag --{name}={value}" for name, value in flags.items() if name not in PATH_FLAGS),
        *(f"a mount for {path}" for path in (*needs.files, *needs.mounts)),
        *([f"the image {needs.image.ref}"] if needs.image else []),
        *(["dnsPolicy ClusterFirstWithHostNet"] if needs.cluster_dns else []),
    ]
    notes = [f"besides this file, the scheduler needs {', '.join(extras)}"] if extras else []
    if len(files) > 1:
        note = f"the second document is the Policy, which must be saved as {target.config_dir}/{POLICY_FILE}"
        notes.append(f"{note}; --format policy prints it alone")
    text = "---\n".join(files[name] for name in (CONFIG_FILE, POLICY_FILE) if name in files)
    findings = (*rendering.findings, *(Finding("note", "also-needed", note) for note in notes))
    return text, replace(rendering, findings=findings)


def _policy(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    rendering = compose(target, target.base, patches)
    if POLICY_FILE not in rendering.files:
        message = f"on {target.version} these patches are written as a config, with no Policy"
        raise refusal("no-policy", message, remedy="Leave --format out.", retry="no --format")
    return rendering.files[POLICY_FILE], rendering


def _extenders(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    rendering = compose(target, target.base, patches)
    name = POLICY_FILE if POLICY_FILE in rendering.files else CONFIG_FILE
    written = formats.data_of(rendering, name)
    if not written.get("extenders"):
        raise refusal("no-extenders", "these patches have no extender", remedy="Add one with --extender.")
    stock = formats.data_of(compose(target, NO_BASE, ()), name)
    left_out = [key for key in written if key != "extenders" and written[key] != stock.get(key)]
    warnings = [Finding("warning", "left-out", f"the extenders format leaves out {key}") for key in left_out]
    text = documents.dump({"extenders": written["extenders"]})
    return text, replace(rendering, findings=(*rendering.findings, *warnings))


def _rbac(target: Target, patches: Sequence[Patch]) -> tuple[str, Rendering]:
    # RBAC is rendered ahead of the image that needs it, so any build's plugins are allowed.
    rendering = compose(replace(target, image="a custom build"), target.base, patches)
    if not rendering.rules:
        return f"# These patches need no access beyond the stock scheduler's.\n{NO_CONFIG}\n", rendering
    return f"{NO_CONFIG}\n" + "---\n".join(map(documents.dump, rbac_objects(rendering.rules))), rendering


COMMON_FORMATS: dict[str, formats.Format] = {
    "config": _config,
    "policy": _policy,
    "extenders": _extenders,
    "rbac": _rbac,
}
