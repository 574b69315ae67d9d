"""The table of flags and feature gates is what the real schedulers say."""

import random

import pytest

from schedpatch.config.checks.launch import check_flags
from schedpatch.config.tables import measured
from schedpatch.config.tables.flags import dead_flags
from schedpatch.model import KubeVersion
from tests.lab.binaries import SCHEDULER_VERSIONS
from tests.schedulers import measure_flags

FLAGS = [name.removeprefix("--") for name in measured.names() if name.startswith("--")]
GATES = [name for name in measured.names() if not name.startswith("--")]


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
