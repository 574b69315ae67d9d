"""Add a minor version to the tables: `python -m tests.schedulers.add_minor PATH/TO/kube-scheduler`.

It writes the version's flags and gates, and then lists what its default plugins show the tables to lack.
"""

import subprocess
import sys
import tempfile
from importlib import resources
from pathlib import Path

from schedpatch.config.documents import load
from schedpatch.config.tables import launch_options, plugins, schema
from schedpatch.config.tables.launch_options import ABSENT, ANY, FLAG, ONLY, REMOVED, Row
from schedpatch.config.tables.versions import Dialect
from schedpatch.model import KubeVersion, Source
from tests.schedulers import measure_flags


def rows(binary, minor):
    flags, _ = measure_flags.documented(binary)
    earlier = {name for name in launch_options.names() if launch_options.nearest(name, minor - 1)[0] == ANY}
    had = {name[2:] for name in earlier if launch_options.is_flag(name)}
    yield from (Row(f"--{name}", "-", "-", FLAG, "-") for name in sorted(flags - had))
    gone = (name for name in sorted(had - flags) if not measure_flags.takes_flag(binary, name))
    yield from (Row(f"--{name}", "-", "-", REMOVED, "-") for name in gone)

    # The binary does not tell what each gate needs, so that is carried over.
    needs = {
        row.name: row.needs
        for each in launch_options.minors().values()
        for row in each.rows.values()
        if row.needs != "-"
    }
    gates = measure_flags.gates_in_metrics(binary)
    marks = measure_flags.gate_marks(binary, set(gates))
    for name, (stage, is_on) in sorted(gates.items()):
        if marks[name] != ABSENT:
            kept = ",".join(each for each in needs.get(name, "").split(",") if each in gates)
            yield Row(
                name,
                str(is_on).lower(),
                str(marks[name] in ONLY.values()).lower(),
                stage.lower() or "ga",
                kept or "-",
            )


def unknown_defaults(binary, minor):
    """Yield each default plugin, extension point and argument on which the binary and the tables disagree."""
    with tempfile.NamedTemporaryFile("r") as file:
        options = ["--master=http://127.0.0.1:9", "--secure-port=0", f"--write-config-to={file.name}"]
        subprocess.run([binary, *options], check=True, capture_output=True)
        config = load(Source("", file.read()))
    profile = config["profiles"][0]
    known = {
        name
        for name, each in plugins.IN_TREE.items()
        if Dialect(minor, "v1") in each.versions and minor in each.default
    }
    yield from (
        f"plugins.py: the default plugin {name}"
        for name in known ^ set(plugins.listed(profile["plugins"], "multiPoint", "enabled"))
    )
    sections = [(config, schema.CONFIG), (profile, schema.PROFILE), (profile["plugins"], schema.PLUGINS)]
    sections += [(each["args"], schema.ARGUMENTS.get(each["name"], {})) for each in profile["pluginConfig"]]
    yield from (
        f"schema.py: the field {key}" for found, fields in sections for key in found.keys() - fields.keys()
    )


if __name__ == "__main__":
    binary = Path(sys.argv[1]).absolute()
    minor = KubeVersion.from_output(measure_flags.output(binary, "--version")).minor
    folder = resources.files(launch_options.__package__) / launch_options.MINORS
    table = "".join("\t".join(row) + "\n" for row in (Row._fields, *rows(binary, minor)))
    (folder / f"1.{minor}.partial.tsv").unlink(missing_ok=True)
    (folder / f"1.{minor}.tsv").write_text(table)
    sys.exit("\n".join(unknown_defaults(binary, minor)) or None)
