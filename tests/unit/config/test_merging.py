from dataclasses import replace

import pytest

from schedpatch.config import patches, resource
from schedpatch.config.scoring import Scoring, spread_patch
from tests.unit.config.support import (
    CONFIG_DIR,
    KUBECONFIG,
    args_of,
    codes,
    config_of,
    extender,
    fixture,
    patch,
    profile_of,
    refused,
    render,
    source,
)

CSI = extender("csi")
PACK = Scoring.named("most-allocated").patch()
PLUGINS_IMAGE = "example.com/scheduler-plugins/kube-scheduler"


def scoring(block):
    return f"profiles: [{{plugins: {{score: {block}}}}}]"


def test_the_bases_extender_and_profiles_survive():
    config = config_of(render(34, CSI, PACK, config=fixture("site.yaml")))
    assert [entry["urlPrefix"] for entry in config["extenders"]] == [
        "https://10.0.0.7:8443/gpu",
        "http://127.0.0.1:8889",
    ]
    assert [(profile["schedulerName"], "pluginConfig" in profile) for profile in config["profiles"]] == [
        ("default-scheduler", True),
        ("batch", False),
    ]


def test_equal_meaning_gives_equal_bytes():
    one = patch(
        "{parallelism: 4, extenders: [{urlPrefix: 'http://a', filterVerb: f, httpTimeout: 1m}]}", name="a"
    )
    other = patch(
        "extenders: [{httpTimeout: 60000000000, filterVerb: f, urlPrefix: 'http://a'}]\nparallelism: 4"
    )
    assert render(34, one, PACK).files == render(34, PACK, other).files == render(34, one, other, PACK).files
    assert render(34, one).needs.digest == render(34, other).needs.digest != render(34).needs.digest


def test_a_patch_replaces_the_bases_extender_at_the_same_url():
    base = source("extenders: [{urlPrefix: 'http://127.0.0.1:8889/', bindVerb: bind}]", "v1")
    rendering = render(34, CSI, config=base)
    assert rendering.extenders == render(34, CSI).extenders
    assert "overridden" in codes(rendering)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("parallelism: 4", "parallelism: 8"),
        (
            "extenders: [{urlPrefix: 'http://a', filterVerb: f}]",
            "extenders: [{urlPrefix: 'http://a', filterVerb: g}]",
        ),
        (scoring("{disabled: [{name: ImageLocality}]}"), scoring("{enabled: [{name: ImageLocality}]}")),
        (
            scoring("{enabled: [{name: NodeAffinity, weight: 2}]}"),
            scoring("{enabled: [{name: NodeAffinity, weight: 3}]}"),
        ),
        (
            "priorities: [{name: MostRequestedPriority, weight: 1}]",
            Scoring.named("least-allocated").patch().text,
        ),
        ("predicates: []", "predicates: [{name: HostName}]"),
        (
            "extenders: [{urlPrefix: 'http://a', bindVerb: b}]",
            "extenders: [{urlPrefix: 'http://b', bindVerb: b}]",
        ),
    ],
)
@pytest.mark.parametrize("minor", [18, 34])
def test_patches_that_disagree_are_both_named(first, second, minor):
    findings = refused(render, minor, patch(first, name="one"), patch(second, name="two"))
    assert any("patch one" in finding.message and "patch two" in finding.message for finding in findings)


def test_a_patch_disables_what_the_base_enabled():
    base = source(scoring("{enabled: [{name: ImageLocality, weight: 4}]}"), "v1")
    rendering = render(34, patch(scoring("{disabled: [{name: ImageLocality}]}")), config=base)
    assert profile_of(rendering)["plugins"] == {"score": {"disabled": [{"name": "ImageLocality"}]}}


def test_spread_constraints_add_up():
    args = args_of(render(34, spread_patch("rack:2"), spread_patch("hall")), "PodTopologySpread")
    assert [(each["topologyKey"], each["maxSkew"]) for each in args["defaultConstraints"]] == [
        ("hall", 1),
        ("rack", 2),
        ("kubernetes.io/hostname", 3),
    ]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (Scoring.named("most-allocated").patch(), [("rack", 1), ("kubernetes.io/hostname", 3)]),
        (Scoring.named("pack").patch(), [("rack", 1)]),
        (spread_patch("kubernetes.io/hostname:7"), [("kubernetes.io/hostname", 7), ("rack", 1)]),
        (
            resource.to_patch("mine", {"spread": [{"key": "hall"}]}),
            [("hall", 1), ("rack", 1), ("kubernetes.io/hostname", 3)],
        ),
        (
            resource.to_patch("mine", {"spread": [{"key": "hall"}], "scoring": "pack"}),
            [("hall", 1), ("rack", 1)],
        ),
    ],
)
def test_spread_keeps_the_built_in_spreading_over_hosts_unless_something_else_ends_it(other, expected):
    args = args_of(render(34, spread_patch("rack"), other), "PodTopologySpread")
    assert [(each["topologyKey"], each["maxSkew"]) for each in args["defaultConstraints"]] == expected


def test_the_default_profile_is_kept_beside_a_patchs():
    rendering = render(34, patch("profiles: [{schedulerName: batch}]"))
    assert [each["schedulerName"] for each in config_of(rendering)["profiles"]] == [
        "default-scheduler",
        "batch",
    ]
    assert "default-profile" in codes(rendering)


def test_options_apply_to_a_renamed_only_profile():
    rendering = render(34, PACK, config=source("profiles: [{schedulerName: ours}]", "v1"))
    assert [each["schedulerName"] for each in config_of(rendering)["profiles"]] == ["ours"]


def test_cancelled_flags_are_carried():
    flags = {
        "kube-api-qps": "20.5",
        "profiling": "false",
        "leader-elect": "false",
        "address": "::1",
        "v": "2",
    }
    rendering = render(20, flags=flags)
    assert config_of(rendering) == {
        "apiVersion": "kubescheduler.config.k8s.io/v1beta1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": KUBECONFIG, "qps": 20.5},
        "leaderElection": {"leaderElect": False},
        "healthzBindAddress": "[::1]:10251",
        "metricsBindAddress": "[::1]:10251",
        "enableProfiling": False,
    }
    assert rendering.needs.flags == {"config": f"{CONFIG_DIR}/config.yaml"}


@pytest.mark.parametrize(("minor", "elects"), [(21, True), (22, False)])
def test_beside_a_base_flags_count_only_where_they_did(minor, elects):
    base = source("clientConnection: {qps: 75}", "v1beta1")
    config = config_of(render(minor, config=base, flags={"kube-api-qps": "5", "leader-elect": "false"}))
    assert (config["clientConnection"]["qps"], config["leaderElection"]["leaderElect"]) == (75, elects)


def test_dead_flags_go_and_their_meaning_stays():
    rendering = render(29, flags={"port": "0", "algorithm-provider": "ClusterAutoscalerProvider"})
    assert rendering.files == render(29, PACK).files
    assert [name for name, value in rendering.needs.flags.items() if value is None] == [
        "port",
        "algorithm-provider",
    ]


def test_a_patchs_flags():
    gates = patches.from_scheduler_arg("feature-gates=B=true")
    assert (
        render(34, gates, flags={"feature-gates": "A=true"}).needs.flags["feature-gates"] == "A=true,B=true"
    )
    assert refused(render, 34, patches.from_scheduler_arg("log-file=/x"))[0].code == "dead-flag"


@pytest.mark.parametrize("text", ["parallelism: 4", f"clientConnection: {{kubeconfig: {KUBECONFIG}}}"])
def test_the_nodes_kubeconfig_is_filled_in(text):
    for rendering in (
        render(34, patch(text, "v1"), kubeconfig="/k3s.kubeconfig"),
        render(34, config=source(text, "v1"), kubeconfig="/k3s.kubeconfig"),
    ):
        assert config_of(rendering)["clientConnection"] == {"kubeconfig": "/k3s.kubeconfig"}
        assert "kubeconfig" in codes(rendering)
    assert "clientConnection" not in config_of(render(34, patch(text, "v1"), kubeconfig=None))


@pytest.mark.parametrize("minor", [17, 20, 34])
def test_the_nodes_leader_election_is_kept(minor):
    pasted = patch("leaderElection: {leaderElect: false, resourceName: mine, leaseDuration: 1m}")
    rendering = render(minor, pasted, flags={"leader-elect": "true"})
    assert config_of(rendering)["leaderElection"] == {"leaderElect": True, "leaseDuration": "1m"}
    assert "leader-election" in codes(rendering)


def test_only_a_patchs_tls_files_are_needed():
    needs = render(34, extender("intel-tas"), config=fixture("site.yaml")).needs
    assert needs.files == tuple(
        f"/etc/schedpatch/intel-tas/{n}" for n in ("ca.crt", "client.crt", "client.key")
    )


@pytest.mark.parametrize(
    ("host", "is_service"),
    [
        ("gpu.kube-system", True),
        ("gpu.ml.svc", True),
        ("gpu.ml.svc.cluster.local", True),
        ("gpu", True),
        ("localhost", False),
        ("10.0.0.1", False),
        ("[::1]", False),
        ("example.com", False),
        ("gpu.corp.example.com", False),
    ],
)
def test_a_service_name_needs_cluster_dns(host, is_service):
    assert render(34, extender(f"gpu=http://{host}:80")).needs.cluster_dns is is_service


@pytest.mark.parametrize(
    ("minor", "tag", "binary", "needs_root"),
    [(28, "v0.28.9", "/bin/kube-scheduler", False), (29, "v0.29.7", "/kube-scheduler", True)],
)
def test_scheduler_plugins_images(minor, tag, binary, needs_root):
    image = render(minor, patches.from_image(f"{PLUGINS_IMAGE}:{tag}")).needs.image
    assert (image.binary, image.needs_root) == (binary, needs_root)


def test_an_image_must_suit_the_minor():
    image = patches.from_image(f"{PLUGINS_IMAGE}:v0.29.7")
    (finding,) = refused(render, 30, image)
    assert (finding.code, "v0.30.12" in finding.remedy) == ("image-pairing", True)
    upgraded = render(30, replace(image, image_minor=29))
    assert (upgraded.needs.image, codes(upgraded)) == (None, {"image-set-aside"})


def test_the_network_aware_example():
    text, image = fixture("network-aware.yaml").text, f"{PLUGINS_IMAGE}:v0.28.9"
    assert any("--image" in finding.remedy for finding in refused(render, 28, patch(text)))
    assert {"renamed-plugin", "queue-shared"} <= {
        each.code for each in render(28, patch(text), image=image).findings
    }
    assert {(rule.group, rule.resource) for rule in render(28, patch(text), image=image).rules} == {
        ("appgroup.diktyo.x-k8s.io", "appgroups"),
        ("networktopology.diktyo.x-k8s.io", "networktopologies"),
    }


def test_a_custom_build_may_have_any_plugin():
    ours = patch(
        """
        profiles:
        - plugins: {filter: {enabled: [{name: Ours}]}}
          pluginConfig: [{name: Ours, args: {a: "no"}}]
        """
    )
    assert args_of(render(34, ours, image="example.com/ours:7"), "Ours") == {"a": "no"}
    assert refused(render, 34, ours)[0].code == "unknown-plugin"
