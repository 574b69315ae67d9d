"""`validate`: check a config file without a node."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from schedpatch.config import validate as rules
from schedpatch.config.compose import compose
from schedpatch.config.documents import references
from schedpatch.config.documents.reading import is_patch
from schedpatch.config.patches import from_file
from schedpatch.model import Base, Finding, KubeVersion, Refused, Source, Target, errors_in
from schedpatch.operations.patch_options import read_source


@dataclass(frozen=True)
class ValidationResult:
    """Whether a scheduler would start with a file. The findings say why not."""

    valid: bool
    kube_version: str
    findings: list[Finding]


def validate_file(file: str, version: KubeVersion, image: str | None) -> ValidationResult:
    source = read_source(file)
    if is_patch(source):
        message = "is no whole config, so it is judged as `apply -f` would take it on a stock node"
        findings = [Finding("note", "as-patch", message, source.name), *_check_patch(source, version, image)]
    else:
        findings = _check_whole_config(source, Path(file).parent, version, image)
    return ValidationResult(not errors_in(findings), str(version), findings)


def _check_whole_config(
    source: Source, folder: Path, version: KubeVersion, image: str | None
) -> list[Finding]:
    kubeconfig = references.kubeconfig_in(source)
    is_remote = kubeconfig is not None and not os.path.isdir(folder / posixpath.dirname(kubeconfig))  # noqa: PTH112

    def read_named(path: str) -> Source | None:
        try:
            return read_source(str(folder / path))
        except Refused:
            if not (is_remote and path.startswith("/")):
                return None
        message = "was not checked: the config is for a node, and this machine is not that node"
        raise Refused(Finding("warning", "not-checked", message, path, "See that it is there on the node."))

    return rules.validate(source, version, image=image, read=read_named)


def _check_patch(source: Source, version: KubeVersion, image: str | None) -> Sequence[Finding]:
    try:
        return compose(Target(version, "/", None, image=image), Base(), [from_file("file", source)]).findings
    except Refused as refused:
        return refused.findings
