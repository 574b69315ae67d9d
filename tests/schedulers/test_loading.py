"""What is rendered is what real schedulers load."""

import pytest

from schedpatch.config import patches
from schedpatch.config.compose import compose
from schedpatch.config.configz import differences, unverified_reason
from schedpatch.config.scoring import Scoring, spread_patch
from schedpatch.model import POLICY_FILE, Base, Source
from tests.lab.binaries import SCHEDULER_VERSIONS

CSI, _ = patches.from_extender("csi")
BATCH = """
percentageOfNodesToScore: 40
profiles:
- schedulerName: batch
  plugins:
    score:
      disabled: [{name: ImageLocality}]
      enabled: [{name: NodeAffinity, weight: 7}]
"""


def edited(patch, old, new):
    return patches.from_file(patch.name, Source("/edited.yaml", patch.text.replace(old, new)))


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS)
def test_the_csi_extender_is_loaded_and_configz_tells_a_changed_weight(bench, version):
    target = bench.target(version, {"v": "2", "profiling": "false"})
    rendering = compose(target, Base(), [CSI])

    run = bench.start(target, rendering, configz=True)

    assert run.started, run.log
    assert differences(rendering, run.configz, target.version) == []
    if POLICY_FILE in rendering.files:
        assert "Creating extender with config {URLPrefix:http://127.0.0.1:8889 " in run.log
        assert "Policy" in unverified_reason(rendering, run.configz, target.version)
        changed = compose(
            bench.target(version), Base(), [edited(CSI, "kind:", "enableProfiling: true\nkind:")]
        )
        assert differences(changed, run.configz, target.version) == ["enableProfiling is false, not true"]
    else:
        assert [extender["URLPrefix"] for extender in run.configz["Extenders"]] == ["http://127.0.0.1:8889"]
        heavier = compose(target, Base(), [edited(CSI, "weight: 1", "weight: 2")])
        assert differences(heavier, run.configz, target.version) == ["extenders[0].weight is 1, not 2"]
        assert differences(compose(target, Base(), []), run.configz, target.version) != []


@pytest.mark.parametrize("version", SCHEDULER_VERSIONS[1:])
def test_configz_tells_changed_profiles(bench, version):
    target = bench.target(version)
    batch = patches.from_file("batch", Source("/batch.yaml", BATCH))
    options = [
        CSI,
        spread_patch("topology.kubernetes.io/zone"),
        Scoring.named("most-allocated").patch(),
    ]
    rendering = compose(target, Base(), [*options, batch])

    run = bench.start(target, rendering, configz=True)

    def differences_from(*others):
        return differences(compose(target, Base(), others), run.configz, target.version)

    assert run.started, run.log
    assert differences_from(*options, batch) == []
    assert differences_from(*options) == ['the profile "batch" is loaded, but was not written']
    assert differences_from(*options, edited(batch, "weight: 7", "weight: 8")) == [
        "profiles[batch].plugins.score[NodeAffinity].weight is 7, not 8"
    ]
    assert differences_from(*options, edited(batch, "ImageLocality", "TaintToleration")) != []
    assert differences_from(CSI, spread_patch("rack"), options[2], batch) != []
