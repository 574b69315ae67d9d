"""The user's own presets: one YAML file each, on the node or beside the patches."""

from dataclasses import dataclass, field
from pathlib import Path

from schedpatch.config.convert.lift import as_v1
from schedpatch.config.documents import ENDINGS, Map, Place, Report
from schedpatch.config.documents.parser import parse
from schedpatch.config.documents.schema_reader import SchemaReader
from schedpatch.config.presets import Preset, catalog
from schedpatch.config.tables import schema
from schedpatch.host import Host
from schedpatch.host.root import unreadable
from schedpatch.model import Finding, Refused, refusal

FOLDER = "/etc/schedpatch/presets"
SUBFOLDER = "presets"
_FILE_SCHEMA: schema.Struct = {"summary": schema.TEXT, "notes": [schema.TEXT], "extender": schema.EXTENDER}


@dataclass
class OwnPresets:
    usable: dict[str, Preset] = field(default_factory=dict)
    broken: dict[str, Refused] = field(default_factory=dict)
    """The error in each invalid preset. It is raised only when that preset is used."""
    warnings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class PresetsResult:
    presets: list[Preset]
    findings: list[Finding]


def list_presets(root: Path) -> PresetsResult:
    own = read(root)
    broken = (each.as_warning() for error in own.broken.values() for each in error.findings)
    return PresetsResult(catalog(own.usable.values()), [*own.warnings, *broken])


def folders(root: Path, patch_dir: Path | None) -> list[Path]:
    """Return the folders to read presets from. A preset in a later one overrides an earlier one."""
    on_node = Host(root.absolute(), live=False).path(FOLDER)
    return [on_node, patch_dir.absolute() / SUBFOLDER] if patch_dir else [on_node]


def read(root: Path, patch_dir: Path | None = None) -> OwnPresets:
    own = OwnPresets()
    for folder in folders(root, patch_dir):
        try:
            files = sorted(folder.iterdir())
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            own.warnings += (each.as_warning() for each in unreadable(str(folder), error).findings)
            continue
        for file in files:
            if file.suffix.lower() in ENDINGS and not file.name.startswith("."):
                name = file.stem.lower()
                try:
                    own.usable[name] = _read_preset(name, file)
                    own.broken.pop(name, None)
                except Refused as refused:
                    own.broken[name] = refused
    return own


def _read_preset(name: str, file: Path) -> Preset:
    source = Host(Path("/"), live=False).source(str(file))
    document = next(parse(source, Place(str(file), 1, patch=name)), None) if source else None
    data, report = document.value if document else None, Report()
    if isinstance(data, Map):
        SchemaReader(report).conform(data, _FILE_SCHEMA)
    report.raise_errors()
    if not (isinstance(data, Map) and data.get("extender")):
        remedy = "Put the extender's settings under the key extender, as `schedpatch presets` prints them."
        raise refusal("bad-preset", "has no extender", where=str(file), remedy=remedy)
    return Preset.of(name, data | {"extender": as_v1(data["extender"])})
