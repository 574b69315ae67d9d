"""`--weight`, `--fill-to` and `--profile`, wherever they can be given."""

import json
import random
from itertools import pairwise

import pytest

from schedpatch import Patches, api
from schedpatch.config import resource
from schedpatch.config.documents import load
from schedpatch.config.scoring import Scoring
from schedpatch.model import Refused, Source
from tests.support.samples import CONFIG, schedpatch
from tests.unit.config.support import config_of, render

OPTIONS = ("--scoring=pack", "--weight=nvidia.com/gpu=3", "--fill-to=75", "--profile=batch", "--spread=rack")


def rendered(*options, version="1.34", **expectations):
    return schedpatch("render", f"--kube-version={version}", *options, **expectations)


def test_every_way_to_give_them_makes_the_same_profile(tmp_path):
    text = rendered(*OPTIONS).stdout
    (tmp_path / "patches.conf").write_text("\n".join(reversed(OPTIONS)))
    assert rendered("--patch-dir", tmp_path).stdout == text
    patches = Patches(scoring="pack", weight="nvidia.com/gpu=3", fill_to=75, profile="batch", spread="rack")
    assert api.render(patches, kube_version="1.34").text == text
    spec = {
        "scoring": "pack",
        "weights": {"nvidia.com/gpu": 3},
        "fillTo": 75,
        "profile": "batch",
        "spread": [{"key": "rack"}],
    }
    profiles = load(Source("", text))["profiles"]
    assert config_of(render(34, resource.to_patch("mine", spec)))["profiles"] == profiles
    assert profiles[0] == {"schedulerName": "default-scheduler"} and profiles[1]["schedulerName"] == "batch"


def test_a_profiles_scoring_is_a_patch_beside_the_default_ones(sample):
    node = sample("kubeadm-1.34")
    node.run("apply", "--scoring=most-allocated")
    assert node.run("apply", "--scoring=pack", "--profile=batch", "--json").json["patches"] == [
        "scoring",
        "scoring@batch",
    ]
    node.run("uninstall", "scoring@batch")
    assert "batch" not in node.read(CONFIG) and "MostAllocated" in node.read(CONFIG)


def score(strategy, used):
    """RequestedToCapacityRatio, in upstream's integer arithmetic."""
    points = [
        (each["utilization"], 10 * each["score"]) for each in strategy["requestedToCapacityRatio"]["shape"]
    ]

    def on_shape(at):
        for (x0, y0), (x1, y1) in pairwise(points):
            if at <= x1:
                return y0 + int((y1 - y0) * (at - x0) / (x1 - x0))
        return points[-1][1]

    weights = [each["weight"] for each in strategy["resources"]]
    return int(
        sum(weight * on_shape(at) for weight, at in zip(weights, used, strict=True)) / sum(weights) + 0.5
    )


@pytest.mark.parametrize("seed", range(40))
def test_an_empty_node_beats_any_that_is_over_the_ceiling_on_one_resource(seed):
    chance, scoring = random.Random(seed), Scoring.named("pack")
    for name in chance.sample(
        ["cpu", "memory", "ephemeral-storage", "a.test/a", "b.test/b"], chance.randint(1, 5)
    ):
        scoring = scoring.with_weight(f"{name}={chance.choice([1, 2, 8, 10, 100])}")
    ceiling = chance.randint(1, 99)
    strategy = load(Source("", scoring.with_ceiling(str(ceiling)).patch().text))["profiles"][0][
        "pluginConfig"
    ][0]["args"]["scoringStrategy"]
    count = len(strategy["resources"])
    for full in range(count):
        assert score(strategy, [ceiling + (index == full) for index in range(count)]) < score(
            strategy, [0] * count
        )
    assert score(strategy, [0] * count) < score(strategy, [ceiling] * count)


def test_weights_that_had_to_be_raised_are_named():
    run = rendered("--scoring=pack", "--weight=nvidia.com/gpu=10", "--fill-to=75%")
    assert "weighs cpu and memory 2" in run.stderr


@pytest.mark.parametrize(
    ("options", "version", "said"),
    [
        ("--weight=cpu=2", "1.34", "goes with --scoring"),
        ("--profile=batch --extender=csi", "1.34", "goes with --scoring or --spread"),
        ("--scoring=most-allocated --fill-to=75", "1.34", "needs the scoring pack"),
        ("--scoring=pack --fill-to=0.75", "1.34", "whole percentage"),
        ("--scoring=pack --fill-to=101", "1.34", "whole percentage"),
        ("--scoring=pack --weight=gpu=2", "1.34", "as in nvidia.com/gpu"),
        ("--scoring=pack --weight=memroy=2", "1.34", "--weight memory=2"),
        ("--scoring=pack --weight=cpu=0", "1.34", "from 1 to 100"),
        ("--scoring=pack --weight=cpu=1 --weight=cpu=2", "1.34", "two weights"),
        ("--scoring=pack --profile=Batch", "1.34", "cannot name a profile"),
        ("--scoring=pack --profile=a --profile=b", "1.34", "given twice"),
        (
            "--scoring=pack --fill-to=9 " + " ".join(f"--weight=a.test/{n}=1" for n in range(7)),
            "1.34",
            "9 resources",
        ),
        ("--scoring=pack --profile=batch", "1.17", "--profile batch"),
        ("--scoring=pack --weight=cpu=2", "1.15", "--weight cpu=2"),
        ("--scoring=pack --fill-to=75", "1.10", "--fill-to 75"),
        ("--scoring=pack --fill-to=75 --format=eks", "1.34", "RequestedToCapacityRatio"),
        ("--scoring=most-allocated --profile=batch --format=eks", "1.34", "the profile batch"),
    ],
)
def test_refusals(options, version, said):
    assert said in rendered(*options.split(), version=version, status=2).stderr


@pytest.mark.parametrize(
    "spec", [{"weights": {"cpu": 2}, "spread": [{"key": "a"}]}, {"scoring": "pack", "fillTo": 0}]
)
def test_a_resource_is_refused_at_its_own_field(spec):
    with pytest.raises(Refused, match=r"spec\.(weights|fillTo)"):
        resource.to_patch("mine", spec)


def test_the_managed_platforms_get_what_they_can_take():
    setting = json.loads(
        rendered("--scoring=most-allocated", "--weight=nvidia.com/gpu=10", "--format=eks").stdout
    )
    assert [each["weight"] for each in setting["nodeResourcesFit"]["scoringStrategy"]["resources"]] == [
        1,
        1,
        10,
    ]
    assert rendered(*OPTIONS, "--format=aks").stdout.count("utilization") == 3
