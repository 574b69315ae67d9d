"""Judging a file of the user's own, with no node at hand."""

from dataclasses import dataclass
from pathlib import Path

from schedpatch.config import validate as rules
from schedpatch.model import Finding, KubeVersion, Refused, Source, errors_in
from schedpatch.operations.patch_options import read_source


@dataclass(frozen=True)
class ValidationResult:
    """Whether a scheduler would start with a file. The findings say why not."""

    valid: bool
    kube_version: str
    findings: list[Finding]


def validate(file: str, version: KubeVersion, image: str | None) -> ValidationResult:
    def read_named(path: str) -> Source | None:
        try:
            return read_source(str(Path(file).parent / path))
        except Refused:
            return None

    findings = rules.validate(read_source(file), version, image=image, read=read_named)
    return ValidationResult(not errors_in(findings), str(version), findings)
