"""render, validate, presets, help and completion."""

import os
import subprocess
import sys

import pytest

from schedpatch import __version__
from tests.support.samples import FIXTURES, schedpatch

COMMANDS = "detect plan apply status doctor history rollback uninstall render validate presets agent"


def test_render_prints_the_config_alone_on_standard_output():
    run = schedpatch("render", "--extender", "mine=http://127.0.0.1:1", "--kube-version", "v1.99.0")
    assert "apiVersion: kubescheduler.config.k8s.io/v1\n" in run.stdout
    assert "note" not in run.stdout
    assert "newest that is known" in run.stderr
    assert "is not a preset, so it gets" in run.stderr


@pytest.mark.parametrize(
    ("name", "version", "status", "said"),
    [
        ("v1-extender.yaml", "1.34", 0, "would start"),
        ("v1-extender.yaml", "1.24", 1, "would not start"),
        ("v1-pluginconfig-misspelt-plugin.yaml", "1.34", 0, "warning:"),
        ("v1alpha1-algorithmsource-policy.yaml", "1.18", 0, "would start"),
    ],
)
def test_validate(name, version, status, said):
    assert (
        said
        in schedpatch(
            "validate", FIXTURES / "verdicts" / name, "--kube-version", version, status=status
        ).stdout
    )


def test_presets_are_listed():
    names = [preset["name"] for preset in schedpatch("presets", "--json").json["presets"]]
    assert " ".join(names) == (
        "csi elastic-gpu galaxy gpu-admission gpushare hami "
        "intel-gas intel-tas linstor open-local stork topolvm"
    )
    assert "urlPrefix: http://127.0.0.1:8889" in schedpatch("presets").stdout


@pytest.mark.parametrize("command", COMMANDS.split())
def test_every_commands_help_has_an_example(command):
    assert f"schedpatch {command}" in schedpatch(command, "--help").stdout.partition("Example")[2]


def test_version():
    assert schedpatch("--version").stdout == f"schedpatch {__version__}\n"


def test_the_shell_completes_preset_names():
    words = {
        "_SCHEDPATCH_COMPLETE": "complete_bash",
        "COMP_WORDS": "schedpatch apply --extender in",
        "COMP_CWORD": "3",
    }
    done = subprocess.run(
        [sys.executable, "-m", "schedpatch"], env=os.environ | words, capture_output=True, text=True
    )
    assert done.stdout.split() == ["intel-gas", "intel-tas"]


def test_starting_up_leaves_the_heavy_libraries_alone():
    heavy = {"lightkube", "structlog", "watchdog", "prometheus_client"}
    code = "import sys, distros, schedpatch.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert heavy.isdisjoint(loaded.split())


def test_up_to_1_18_the_policy_follows_the_config_and_can_be_had_alone():
    arguments = ("render", "--extender", "csi", "--kube-version")
    policy = schedpatch(*arguments, "1.18", "--format", "policy")
    assert policy.json["extenders"][0]["httpTimeout"] == 900_000_000
    assert schedpatch(*arguments, "1.18").stdout.endswith(f"---\n{policy.stdout}")
    schedpatch(*arguments, "1.34", "--format", "policy", status=2)
