"""References, access rules and /configz."""

import base64

import pytest

from schedpatch.config.configz import differences, unverified_reason
from schedpatch.config.documents import references
from schedpatch.config.documents.references import PolicyLocation, policy_location
from schedpatch.config.tables import access
from schedpatch.model import KubeVersion, Source
from tests.unit.config.support import KUBECONFIG, extender, fixture, patch, render, source

FILE, BOTH = {"policy-config-file": "/p"}, {"policy-config-file": "/p", "policy-configmap": "cm"}
NAMES_POLICY = source("algorithmSource: {policy: {file: {path: /named}}}", "v1alpha1")


@pytest.mark.parametrize(
    ("minor", "flags", "config", "expected"),
    [
        (8, FILE, None, PolicyLocation("/p")),
        (29, BOTH, None, PolicyLocation(None, "kube-system", "cm")),
        (20, {**BOTH, "use-legacy-policy-config": "true"}, None, PolicyLocation("/p")),
        (18, FILE, source("", "v1alpha1"), None),
        (18, FILE, NAMES_POLICY, PolicyLocation("/named")),
        (20, FILE, source("", "v1beta1"), PolicyLocation("/p")),
        (34, {}, NAMES_POLICY, PolicyLocation("/named")),
        (34, {}, Source("broken", "{"), None),
    ],
)
def test_which_policy_counts(minor, flags, config, expected):
    assert policy_location(KubeVersion(minor), flags, config) == expected


def test_what_a_file_names():
    assert references.kubeconfig_in(fixture("site.yaml")) == KUBECONFIG
    assert references.files_named(fixture("site.yaml")) == [KUBECONFIG, "/etc/site/ca.crt"]
    assert references.files_named(NAMES_POLICY) == ["/named"]
    assert references.extenders_in(fixture("packing-policy.json")) == [
        {
            "urlPrefix": "http://127.0.0.1:7000",
            "filterVerb": "filter",
            "enableHTTPS": False,
            "httpTimeout": "30s",
        }
    ]


def test_stock_rules_follow_the_version():
    old, new = ({rule.resource for rule in access.stock_rules(KubeVersion(minor))} for minor in (17, 34))
    assert {"nodes", "pods/binding"} <= old < new
    assert "leases" not in new


@pytest.mark.parametrize(
    ("minor", "group"), [(24, "appgroup.diktyo.k8s.io"), (25, "appgroup.diktyo.x-k8s.io")]
)
def test_plugin_rules_follow_the_release(minor, group):
    rules = access.rules_for(fixture("network-aware.yaml"), KubeVersion(minor))
    role, binding = access.rbac_objects(rules)
    assert [rule["apiGroups"] for rule in role["rules"] if rule["resources"] == ["appgroups"]] == [[group]]
    assert binding["roleRef"]["name"] == role["metadata"]["name"]
    assert [(each["kind"], each["name"]) for each in binding["subjects"]] == [
        ("User", "system:kube-scheduler")
    ]


def test_a_plugin_with_its_own_metrics_source_needs_no_rule():
    enabled = "plugins: {score: {enabled: [{name: Peaks}]}}"
    watched = "pluginConfig: [{name: Peaks, args: {watcherAddress: 'http://w'}}]"
    assert len(access.rules_for(source(f"profiles: [{{{enabled}}}]"), KubeVersion(34))) == 1
    assert access.rules_for(source(f"profiles: [{{{enabled}, {watched}}}]"), KubeVersion(34)) == []


def loaded(**extra):
    return {
        "ClientConnection": {"Kubeconfig": KUBECONFIG, "QPS": 50},
        "LeaderElection": {"LeaderElect": True},
        "Profiles": [{"SchedulerName": "default-scheduler"}],
        **extra,
    }


def test_configz_may_add_defaults_but_not_extenders():
    version = KubeVersion(34)
    assert differences(render(34), loaded(), version) == []
    assert differences(render(34), loaded(Extenders=[{"URLPrefix": "http://me:s3cret@a"}]), version) == [
        'the extender "http://***@a" is loaded, but was not written'
    ]
    assert differences(render(34, extender("csi")), loaded(), version) == [
        'the extender "http://127.0.0.1:8889" is not loaded'
    ]
    assert differences(render(34), {}, version) != []


def test_differences_hold_no_key_material():
    pem = base64.b64encode(b"-----BEGIN ours").decode()
    tls = {"certData": pem, "keyData": pem}
    ours = patch(f"extenders: [{{urlPrefix: 'https://a', filterVerb: f, tlsConfig: {tls}}}]")
    theirs = {"URLPrefix": "https://a", "FilterVerb": "f", "TLSConfig": {"CertData": "b3RoZXI="}}
    assert differences(render(34, ours), loaded(Extenders=[theirs]), KubeVersion(34)) == [
        "extenders[0].tlsConfig.certData differs",
        "extenders[0].tlsConfig.keyData differs",
    ]


def test_a_policy_is_unseen():
    assert [unverified_reason(render(minor), {}, KubeVersion(minor)) is None for minor in (8, 17, 19)] == [
        False,
        False,
        True,
    ]


@pytest.mark.parametrize(
    ("shown", "is_verified"),
    [
        ({"PermitWaitingTimeSeconds": 10, "PodGroupBackoffSeconds": 0}, True),
        ({"PermitWaiting": "10s"}, False),
    ],
)
def test_another_builds_arguments_are_compared_in_any_case_and_never_fail_a_change(shown, is_verified):
    given = patch("""
        profiles:
        - plugins: {permit: {enabled: [{name: Coscheduling}]}}
          pluginConfig: [{name: Coscheduling, args: {permitWaitingTimeSeconds: 10}}]
    """)
    rendering = render(34, given, image="example.test/scheduler-plugins/kube-scheduler:v0.34.7")
    profile = {
        "SchedulerName": "default-scheduler",
        "Plugins": {"Permit": {"Enabled": [{"Name": "Coscheduling"}]}},
        "PluginConfig": [{"Name": "Coscheduling", "Args": shown}],
    }
    configz = loaded(Profiles=[profile])
    assert differences(rendering, configz, KubeVersion(34)) == []
    assert (unverified_reason(rendering, configz, KubeVersion(34)) is None) == is_verified
