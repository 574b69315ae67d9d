"""Shorthand for composing and reading back."""

import textwrap
from pathlib import Path

import pytest

from schedpatch.config import patches
from schedpatch.config.compose import compose
from schedpatch.config.documents import load
from schedpatch.model import CONFIG_FILE, POLICY_FILE, Base, KubeVersion, Refused, Source, Target

FIXTURES = Path(__file__).parents[2] / "fixtures"
KUBECONFIG = "/etc/kubernetes/scheduler.conf"
CONFIG_DIR = "/etc/kubernetes/schedpatch"


def fixture(name):
    return Source(name, (FIXTURES / "configs" / name).read_text())


def source(text, api=None, name="base.yaml"):
    header = (
        f"apiVersion: kubescheduler.config.k8s.io/{api}\nkind: KubeSchedulerConfiguration\n" if api else ""
    )
    return Source(name, header + textwrap.dedent(text).lstrip("\n"))


def patch(text, api=None, name="mine"):
    return patches.from_file(name, source(text, api, f"/{name}.yaml"))


def extender(spec):
    return patches.from_extender(spec)[0]


def target(minor, flags=None, image=None, kubeconfig=KUBECONFIG):
    return Target(KubeVersion(minor), CONFIG_DIR, kubeconfig, flags or {}, image)


def render(minor, *given, config=None, policy=None, **node):
    return compose(target(minor, **node), Base(config, policy), given)


def config_of(rendering):
    return load(Source(CONFIG_FILE, rendering.files[CONFIG_FILE]))


def policy_of(rendering):
    return load(Source(POLICY_FILE, rendering.files[POLICY_FILE]))


def profile_of(rendering):
    return config_of(rendering)["profiles"][0]


def args_of(rendering, plugin):
    return next(entry["args"] for entry in profile_of(rendering)["pluginConfig"] if entry["name"] == plugin)


def codes(rendering):
    return {finding.code for finding in rendering.findings}


def refused(function, *args, **kwargs):
    """Return the findings of the expected refusal, and check that each has a place and a remedy."""
    with pytest.raises(Refused) as caught:
        function(*args, **kwargs)
    assert all(finding.where and finding.remedy for finding in caught.value.findings)
    return caught.value.findings
