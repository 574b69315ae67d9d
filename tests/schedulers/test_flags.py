"""The table of flags and feature gates is what the real schedulers say."""

import random
import re

import pytest

from schedpatch.config.checks.api_server import SHARED_GATES
from schedpatch.config.checks.launch import check_flags
from schedpatch.config.tables import launch_options
from schedpatch.config.tables.flags import dead_flags
from schedpatch.model import KubeVersion
from tests.lab.binaries import SCHEDULER_VERSIONS, scheduler_binary
from tests.schedulers import add_minor, measure_flags

FLAGS = [name.removeprefix("--") for name in launch_options.names() if name.startswith("--")]
GATES = [name for name in launch_options.names() if not name.startswith("--")]


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_a_flag_or_a_gate_is_refused_exactly_where_the_scheduler_refuses_it(version):
    chance, parsed = random.Random(version), KubeVersion.parse(version)
    for flag in {*chance.sample(FLAGS, 5), *measure_flags.documented(version)[0]} - {"feature-gates"}:
        refused = dead_flags(parsed, [flag]) or check_flags({flag: "1"}, parsed, None, "")
        assert not refused or not measure_flags.takes_flag(version, flag), flag
    for gate in chance.sample(GATES, 8):
        setting = f"{gate}={chance.choice(['true', 'false'])}"
        said = measure_flags.output(version, f"--feature-gates={setting}", "--version")
        refuses = "unrecognized feature gate" in said or "cannot set feature gate" in said
        assert bool(check_flags({"feature-gates": setting}, parsed, None, "")) == refuses, setting


def test_adding_a_minor_from_its_binary_gives_what_was_measured():
    binary = scheduler_binary("1.34.3")
    gates = {
        row.name: row.symbol for row in add_minor.rows(binary, 34) if not launch_options.is_flag(row.name)
    }
    measured = {
        name: symbol
        for name in GATES
        if (symbol := launch_options.results(name)[34]) != launch_options.ABSENT
    }
    assert gates == measured
    assert list(add_minor.unknown_defaults(binary, 34)) == []
    assert list(add_minor.unknown_defaults(binary, 33)) == ["plugins.py: the default plugin DynamicResources"]


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_the_defaults_of_the_gates_shared_with_the_api_server(version):
    minor, text = KubeVersion.parse(version).minor, measure_flags.output(version, "--help")
    for name, default in re.findall(r"(\w+)=true\|false \(\w+ - default=(\w+)", text):
        assert name not in SHARED_GATES or (minor >= SHARED_GATES[name].on_since) == (default == "true"), name
