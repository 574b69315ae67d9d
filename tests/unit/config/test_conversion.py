import pytest

from schedpatch.config.compose import compose_policy
from schedpatch.config.documents import dump
from schedpatch.config.scoring import Scoring, spread_patch
from schedpatch.model import CONFIG_FILE, POLICY_FILE, Source
from tests.unit.config.support import (
    CONFIG_DIR,
    args_of,
    codes,
    config_of,
    extender,
    fixture,
    patch,
    policy_of,
    profile_of,
    refused,
    render,
    source,
    target,
)

CSI = extender("csi")
PACK = Scoring.named("most-allocated").patch()
POLICY = fixture("packing-policy.json")
OLD_PACKING = {
    "disabled": [{"name": "NodeResourcesLeastAllocated"}],
    "enabled": [{"name": "NodeResourcesMostAllocated", "weight": 1}],
}


def api_of(rendering):
    return config_of(rendering)["apiVersion"].rpartition("/")[2]


def plugins(**points):
    return dump({"profiles": [{"plugins": points}]})


@pytest.mark.parametrize(
    ("minor", "api"),
    [
        (12, "v1alpha1"),
        (18, "v1alpha1"),
        (19, "v1beta1"),
        (22, "v1beta2"),
        (24, "v1beta3"),
        (25, "v1"),
        (99, "v1"),
    ],
)
def test_each_version_gets_its_format(minor, api):
    rendering = render(minor, CSI)
    assert api_of(rendering) == api
    assert list(rendering.files) == ([POLICY_FILE, CONFIG_FILE] if minor <= 18 else [CONFIG_FILE])
    assert rendering.extenders == render(34, CSI).extenders
    assert codes(rendering) == ({"version"} if minor == 99 else set())


@pytest.mark.parametrize(("api", "minor", "written"), [("v1beta3", 29, "v1"), ("v1", 24, "v1beta3")])
def test_another_versions_file_is_converted(api, minor, written):
    rendering = render(minor, patch("parallelism: 4", api))
    assert (api_of(rendering), config_of(rendering)["parallelism"]) == (written, 4)
    assert f"/mine.yaml:1: converted from {api} to {written}" in map(str, rendering.findings)


def test_a_base_keeps_its_format_while_that_is_read():
    base = source("", "v1beta2")
    assert api_of(render(27, config=base)) == "v1beta2"
    assert "default-weights" in codes(render(28, config=base))


def test_policy_spellings_in_a_v1_file():
    text = "extenders: [{urlPrefix: 'http://a', filterVerb: f, enableHttps: false, httpTimeout: 15000000000}]"
    rendering = render(34, patch(text, "v1"))
    assert config_of(rendering)["extenders"] == [
        {"urlPrefix": "http://a", "filterVerb": "f", "enableHTTPS": False, "httpTimeout": "15s"}
    ]
    assert [finding.code for finding in rendering.findings].count("converted") == 2


def test_default_constraints_are_completed():
    text = spread_patch("rack").text.replace("      defaultingType: List\n", "")
    rendering = render(34, patch(text))
    assert args_of(rendering, "PodTopologySpread")["defaultingType"] == "List"
    assert "completed" in codes(rendering)


def test_scoring_in_each_era():
    weights = {entry["name"]: entry["weight"] for entry in policy_of(render(17, PACK))["priorities"]}
    assert weights["MostRequestedPriority"] == 1
    assert weights["NodePreferAvoidPodsPriority"] == 10000
    assert "LeastRequestedPriority" not in weights
    assert profile_of(render(20, PACK))["plugins"] == {"score": OLD_PACKING}
    old_base = source(plugins(score=OLD_PACKING), "v1beta1")
    assert args_of(render(34, config=old_base), "NodeResourcesFit") == {
        "scoringStrategy": {"type": "MostAllocated"}
    }
    unpacked = render(20, Scoring.named("least-allocated").patch(), config=old_base)
    assert "MostAllocated" not in unpacked.files[CONFIG_FILE]


def test_an_older_format_is_used_only_when_needed():
    assert api_of(render(18, spread_patch("rack"))) == "v1alpha2"
    assert api_of(render(22, patch(plugins(filter={"enabled": [{"name": "NodeLabel"}]})))) == "v1beta1"


def test_multi_point_is_spelt_out_and_defaults_disabled_first():
    rendering = render(20, patch(plugins(multiPoint={"enabled": [{"name": "ImageLocality", "weight": 5}]})))
    assert profile_of(rendering)["plugins"] == {
        "score": {
            "disabled": [{"name": "ImageLocality"}],
            "enabled": [{"name": "ImageLocality", "weight": 5}],
        }
    }


def test_v1alpha1_settings_move_into_the_profile_and_back():
    base = source("schedulerName: ours\ndisablePreemption: true\nbindTimeoutSeconds: 30", "v1alpha1")
    assert profile_of(render(34, config=base)) == {
        "schedulerName": "ours",
        "plugins": {"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}},
        "pluginConfig": [{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 30}}],
    }
    again = config_of(render(17, config=base))
    assert (again["schedulerName"], again["disablePreemption"], again["bindTimeoutSeconds"]) == (
        "ours",
        True,
        30,
    )


def test_what_a_base_had_no_effect_with_stays_out():
    rendering = render(20, config=source("extenders: [{urlPrefix: 'http://a', filterVerb: f}]", "v1alpha1"))
    assert rendering.extenders == ()
    assert "unknown-field" in codes(rendering)


@pytest.mark.parametrize(
    ("dumped", "minor"), [(17, 17), (17, 18), (17, 34), (22, 22), (22, 23), (22, 34), (29, 29), (29, 34)]
)
def test_a_schedulers_own_dump_survives_an_upgrade(dumped, minor):
    once = render(minor, config=fixture(f"dump-1.{dumped}.yaml"))
    assert ("EBSLimits" in once.files[CONFIG_FILE]) == (dumped > 17 and minor < 32)
    if minor > 18:
        assert render(minor, config=Source("again", once.files[CONFIG_FILE])).files == once.files


def test_a_node_stuck_on_policy_flags_is_migrated():
    rendering = render(
        23, policy=POLICY, flags={"policy-configmap": "p", "use-legacy-policy-config": "false"}
    )
    assert rendering.needs.flags == {
        "policy-configmap": None,
        "use-legacy-policy-config": None,
        "config": f"{CONFIG_DIR}/config.yaml",
    }
    assert profile_of(rendering)["plugins"]["score"] == {
        "disabled": [{"name": "*"}],
        "enabled": [{"name": "NodeResourcesFit", "weight": 3}, {"name": "PodTopologySpread", "weight": 1}],
    }
    assert args_of(rendering, "NodeResourcesFit")["scoringStrategy"] == {"type": "MostAllocated"}
    assert args_of(rendering, "InterPodAffinity") == {"hardPodAffinityWeight": 10}
    assert rendering.extenders[0]["httpTimeout"] == "30s"


def test_omitted_predicates_stay_off_but_newer_filters_stay_on():
    rendering = render(34, patch("predicates: [{name: GeneralPredicates}, {name: CheckNodeDiskPressure}]"))
    off = {entry["name"] for entry in profile_of(rendering)["plugins"]["filter"]["disabled"]}
    assert {"VolumeBinding", "InterPodAffinity"} <= off
    assert not off & {"NodeResourcesFit", "TaintToleration", "DynamicResources"}
    assert "filters-off" in codes(rendering)


@pytest.mark.parametrize(
    ("minor", "api", "ports"),
    [(18, "v1alpha2", ["1"]), (21, "v1beta1", ["7000"]), (23, "v1beta3", ["1", "7000"])],
)
def test_a_policy_flag_beside_a_config(minor, api, ports):
    config = source("extenders: [{urlPrefix: 'http://a:1', filterVerb: f}]", api)
    rendering = render(minor, config=config, policy=POLICY, flags={"policy-config-file": POLICY.name})
    assert [entry["urlPrefix"].rpartition(":")[2] for entry in rendering.extenders] == ports


def test_a_policy_that_a_config_names_must_be_given():
    config = source("algorithmSource: {policy: {configMap: {name: ours}}}", "v1alpha1")
    assert "kube-system/ours" in refused(render, 17, config=config)[0].message
    assert len(render(17, CSI, config=config, policy=POLICY).extenders) == 2


def test_before_config_files_a_policy_lists_the_defaults():
    rendering = render(8, CSI, flags={"address": "127.0.0.1", "leader-elect": "true"})
    assert list(rendering.files) == [POLICY_FILE]
    assert rendering.needs.flags == {"policy-config-file": f"{CONFIG_DIR}/policy.json"}
    assert {"name": "GeneralPredicates"} in policy_of(rendering)["predicates"]
    assert "not-ignorable" in codes(rendering)
    assert "predicates" not in policy_of(render(11, CSI))


def test_1_17_is_spared_a_repeated_predicate():
    rendering = render(17, patch("predicates: [{name: HostName}, {name: GeneralPredicates}]"))
    assert policy_of(rendering)["predicates"] == [{"name": "GeneralPredicates"}]


def test_a_policy_alone():
    rendering = compose_policy(target(22, kubeconfig=None), [CSI, PACK])
    assert list(rendering.files) == [POLICY_FILE]
    assert policy_of(rendering)["extenders"][0]["enableHttps"] is False
    for unsayable in (spread_patch("rack"), patch("parallelism: 4")):
        assert refused(compose_policy, target(22), [unsayable])[0].code == "inexpressible"


@pytest.mark.parametrize(
    ("minor", "text", "name"),
    [
        (17, spread_patch("rack").text, "PodTopologySpread"),
        (17, "profiles: [{schedulerName: batch}]", "batch"),
        (19, "parallelism: 4", "parallelism"),
        (24, "delayCacheUntilActive: true", "delayCacheUntilActive"),
        (23, "predicates: [{name: x, argument: {serviceAffinity: {labels: [a]}}}]", "ServiceAffinity"),
        (
            23,
            "priorities:\n"
            "- {name: MostRequestedPriority, weight: 1}\n"
            "- {name: LeastRequestedPriority, weight: 1}",
            "NodeResourcesMostAllocated",
        ),
    ],
)
def test_what_cannot_be_said_is_refused_by_name(minor, text, name):
    assert any(name in str(finding) for finding in refused(render, minor, patch(text)))
