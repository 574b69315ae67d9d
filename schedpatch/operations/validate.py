"""`validate`: check a config file without a node."""

import os
import posixpath
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from schedpatch.config import documents, resource, resource_files
from schedpatch.config import validate as rules
from schedpatch.config.checks.launch import check_flags, check_gate_needs
from schedpatch.config.compose import compose
from schedpatch.config.documents import Place, references, wrappers
from schedpatch.config.documents.reading import is_policy, is_whole, is_whole_file, read_patch_documents
from schedpatch.config.patches import from_file, from_scheduler_arg
from schedpatch.config.tables import launch_options
from schedpatch.config.tables.schema import TLS_FILES
from schedpatch.model import (
    CONFIG_FILE,
    Base,
    Finding,
    KubeVersion,
    LaunchRequirements,
    Patch,
    Refused,
    Rendering,
    Source,
    Target,
    errors_in,
    is_resource,
    refusal,
)
from schedpatch.operations.patch_options import read_source
from schedpatch.simulator import trial
from schedpatch.simulator.binary import Binary, NoBinary, how_to_get
from schedpatch.simulator.isolation import SchedulerSetup
from schedpatch.simulator.placement import SimulationUnavailable
from schedpatch.verify.before.late_failures import too_long_timeouts
from schedpatch.verify.harm import dropped_rules, settings
from schedpatch.verify.harm.comparison import Config, ConfigPair

Judged = tuple[list[Finding], Source | None]
"""The findings, and the config that a binary could be asked about."""


@dataclass(frozen=True)
class ValidationResult:
    """Whether a scheduler would start with a file. The findings say why not."""

    valid: bool | None
    """None if nothing is known against the file, but the version is newer than schedpatch's tables."""
    kube_version: str
    findings: list[Finding]


def validate_file(
    file: str, version: KubeVersion, image: str | None, arguments: Sequence[str], binary: Binary | None
) -> ValidationResult:
    if binary and not binary.suits(version):
        message = f"is the scheduler of {binary.version}, not of 1.{version.minor}"
        raise refusal("bad-scheduler", message, where=binary.path, remedy=how_to_get(version))
    source = read_source(file)
    if _is_marked_as_no_config(source):
        note = Finding("note", "no-config", "holds no scheduler config to judge", source.name)
        return ValidationResult(True, str(version), [note])
    image = image or (binary and "the given build") or None  # Which plugins it has is for it to say.
    flags = {name: value for each in arguments for name, value in from_scheduler_arg(each).flags.items()}
    target = Target(version, "/", None, flags, image)
    try:
        resources, problems = resource_files.read(source)
        if resources:
            findings, config = _check_patches(resources, [each.as_warning() for each in problems], target)
        elif is_whole_file(source):
            findings, config = _check_file(source, Path(file).parent, target)
        else:
            findings, config = _check_contents(source, target)
    except Refused as refused:
        findings, config = list(refused.findings), None
    if resource_files.is_in(source):
        message = (
            "an agent also checks it against the cluster's nodes, workloads, extenders and other patches"
        )
        findings.append(Finding("note", "as-resource", message))
    findings += check_flags(flags, version, image, "--scheduler-arg") + check_gate_needs(
        flags, version, "--scheduler-arg"
    )
    is_known = version.minor <= launch_options.newest_complete()
    if binary and config and not errors_in(findings):
        findings, is_known = _with_verdict_of(binary, target, config, findings), True
    if not is_known and not errors_in(findings):
        message = f"Kubernetes 1.{version.minor} is newer than schedpatch's tables, so only a binary can tell"
        unknown = Finding("warning", "version", message, remedy=how_to_get(version))
        return ValidationResult(
            None, str(version), [*(each for each in findings if each.code != "version"), unknown]
        )
    return ValidationResult(not errors_in(findings), str(version), findings)


def _is_marked_as_no_config(source: Source) -> bool:
    return wrappers.NO_CONFIG in source.text.splitlines() and not wrappers.NAMES_ITS_KIND.search(source.text)


def _check_file(source: Source, folder: Path, target: Target) -> Judged:
    kubeconfig = references.kubeconfig_in(source)
    is_remote = kubeconfig is not None and not os.path.isdir(folder / posixpath.dirname(kubeconfig))  # noqa: PTH112

    def read_named(path: str) -> Source | None:
        try:
            return read_source(str(folder / path))
        except Refused:
            if not (is_remote and path.startswith("/")):
                return None
        return _read_elsewhere(path)

    findings = rules.validate(source, target.version, flags=target.flags, image=target.image, read=read_named)
    return findings, None if is_policy(references.read_leniently(source)) else source


def _read_elsewhere(path: str) -> Source | None:
    message = "was not checked: the config is for a node, and this machine is not that node"
    raise Refused(Finding("warning", "not-checked", message, path, "See that it is there on the node."))


def _check_contents(source: Source, target: Target) -> Judged:
    """Judge the whole configs inside a file as a scheduler would read them, and anything else as a patch."""
    found, _ = read_patch_documents(source, Place(source.name, 1))
    if not all(is_whole(each.value) for each in found):
        message = "is no whole config, so it is judged as `apply -f` would take it on a stock node"
        return _check_patches(
            [from_file("file", source)], [Finding("note", "as-patch", message, source.name)], target
        )
    texts = [
        Source(source.name, documents.dump(documents.plain(each.value)))
        for each in found
        if not is_policy(each.value)
    ]
    findings = [f for each in found for f in rules.validate_document(each, target, read=_read_elsewhere)]
    # A pod has its service account, and some platforms add the kubeconfig themselves.
    findings = [replace(each, severity="note") if each.code == "kubeconfig" else each for each in findings]
    return findings, next(iter(texts), None)


def _check_patches(patches: list[Patch], notes: list[Finding], target: Target) -> Judged:
    try:
        rendering = compose(target, Base(), patches)
        resource.check_size(rendering, [each for each in patches if is_resource(each.name)])
    except Refused as refused:
        return [*notes, *refused.findings], None
    is_one_config = list(rendering.files) == [CONFIG_FILE]
    config = Source(patches[0].origin, rendering.files[CONFIG_FILE]) if is_one_config else None
    refusals = _as_an_agent(patches, rendering, target.version) if is_resource(patches[0].name) else []
    return [*notes, *rendering.findings, *refusals], config


def _as_an_agent(patches: list[Patch], rendering: Rendering, version: KubeVersion) -> list[Finding]:
    """Run those of an agent's checks that need no cluster."""

    def no_binary() -> str:
        raise NoBinary("the tables decide")

    configs = ConfigPair(
        Config.stock(version, {}), Config(version, rendering, {}), no_binary, threading.Event(), ""
    )
    allowed = {code for patch in patches for code in patch.allow}
    harm = [
        each.as_warning()
        if each.code in allowed
        else replace(each, remedy=f"{each.remedy} If this is meant, add {each.code} to spec.allow.")
        for each in (*dropped_rules.check(configs), *settings.check_backoff(configs))
    ]
    return [replace(each, forceable=False) for each in (*harm, *too_long_timeouts(rendering.extenders))]


def _with_verdict_of(
    binary: Binary, target: Target, config: Source, findings: list[Finding]
) -> list[Finding]:
    extenders = references.extenders_in(config)
    for tls in filter(None, (each.get("tlsConfig") for each in extenders)):
        for key in TLS_FILES:  # They are on the node.
            tls.pop(key, None)
    rendering = Rendering({CONFIG_FILE: config.text}, LaunchRequirements("", dict(target.flags)))
    try:
        error = trial.rejection(SchedulerSetup(binary.path, target.version, rendering, extenders=extenders))
    except SimulationUnavailable as reason:
        raise refusal(
            "bad-scheduler",
            f"could not be run: {reason}",
            where=binary.path,
            remedy=how_to_get(target.version),
        ) from None
    kept = [each for each in findings if not _is_settled(each, config)]
    rejected = Finding(
        "error", "scheduler-rejects", f"the scheduler rejects it: {error}", config.name, "Correct the file."
    )
    return [*kept, rejected] if error else kept


def _is_settled(finding: Finding, config: Source) -> bool:
    return finding.code == "version" or (
        finding.code in trial.SETTLED_CODES and finding.where.startswith(config.name)
    )
