"""`--set`, and presets: built in and the user's own."""

import json

import pytest
import yaml

import schedpatch as api
from schedpatch.config import presets
from tests.support.samples import CONFIG, schedpatch

PRESET = "summary: Ours\nextender: {urlPrefix: 'http://127.0.0.1:7000', filterVerb: f, ignorable: true}\n"


@pytest.fixture
def node(sample):
    return sample("kubeadm-1.34")


HAMI_CA = "/etc/schedpatch/hami/ca.crt"


def extender(node):
    [only] = yaml.safe_load(node.read(CONFIG))["extenders"]
    return only


@pytest.mark.parametrize(
    ("setting", "change"),
    [
        ("httpTimeout=5s", {"httpTimeout": "5s"}),
        ("weight=3", {"weight": 3}),
        ("ignorable=false", {"ignorable": False, "httpTimeout": "15s"}),
        ("filterVerb=true", {"filterVerb": "true"}),
        ("filterVerb=a: [b # c", {"filterVerb": "a: [b # c"}),
        ("tlsConfig.serverName=1.10", {"tlsConfig": {"serverName": "1.10"}}),
        ("managedResources=[{name: a.io/b}]", {"managedResources": [{"name": "a.io/b"}]}),
        ("httpTimeout=", {"httpTimeout": None}),
    ],
)
def test_one_setting_of_a_recorded_extender_changes(node, setting, change):
    node.run("apply", "--extender=csi")
    before = extender(node)
    node.run("apply", f"--set=csi.{setting}")
    assert extender(node) == {key: value for key, value in (before | change).items() if value is not None}
    assert not node.run("apply", f"--set=csi.{setting}", "--json").json["changed"]

    node.run("apply", "--extender=csi")
    assert extender(node) == before


def test_it_reaches_into_a_policy_whose_name_has_a_dot(node, tmp_path):
    policy = {"kind": "Policy", "extenders": [{"urlPrefix": "http://127.0.0.1:1", "filterVerb": "f"}]}
    (tmp_path / "my.policy.json").write_text(json.dumps(policy))
    api.apply(
        api.Patches(file=tmp_path / "my.policy.json", set="my.policy.httpTimeout=3s"),
        root=node.root,
        offline=True,
    )
    assert extender(node)["httpTimeout"] == "3s"


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("cis.weight=2", "Did you mean csi?"),
        ("csi.httpTimout=5s", "Did you mean httpTimeout?"),
        ("csi.tlsconfig.cafile=/a", "Did you mean tlsConfig.caFile?"),
        ("csi.weight=heavy", "must be a whole number"),
        ("csi.weight=[", "--set csi.weight"),
        ("csi.httpTimeout=5", "counts nanoseconds"),
        ("csi.urlPrefix=", "urlPrefix must start with"),
        ("csi.weight", "NAME.FIELD=VALUE"),
        ("scoring.weight=2", "scoring has 0"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(node, setting, said):
    node.run("apply", "--extender=csi", "--scoring=pack")
    before = node.snapshot(state=True)
    assert said in node.run("apply", f"--set={setting}", status=2).stderr
    assert node.snapshot(state=True) == before


def test_without_a_node_it_needs_its_patch():
    assert (
        "weight: 2"
        in schedpatch("render", "--kube-version=1.34", "--extender=csi", "--set=csi.weight=2").stdout
    )
    assert (
        "no patch called csi"
        in schedpatch("render", "--kube-version=1.34", "--set=csi.weight=2", status=2).stderr
    )


@pytest.mark.parametrize(
    ("name", "settings", "resource"),
    [
        (
            "hami",
            {"bindVerb": "bind", "nodeCacheCapable": True, "tlsConfig": {"caFile": HAMI_CA}},
            "nvidia.com/gpumem",
        ),
        ("galaxy", {"bindVerb": "bind", "nodeCacheCapable": True}, "tke.cloud.tencent.com/eni-ip"),
    ],
)
def test_a_binder_sees_only_its_own_pods(node, name, settings, resource):
    node.write(HAMI_CA, "placeholder")
    node.run("apply", f"--extender={name}=https://10.96.0.50")
    assert extender(node).items() >= settings.items()
    assert resource in [each["name"] for each in extender(node)["managedResources"]]


@pytest.mark.parametrize("name", ["stork", "linstor"])
def test_one_that_was_written_for_a_second_scheduler_cannot_block_every_pod(node, name):
    node.run("apply", f"--extender={name}")
    written = extender(node)
    assert (written["ignorable"], written["httpTimeout"], written.get("bindVerb")) == (True, "900ms", None)


@pytest.mark.parametrize("preset", presets.catalog(), ids=lambda each: each.name)
def test_each_preset_is_recognised_on_another_host(preset):
    url = preset.extender.get("urlPrefix", "http://127.0.0.1").replace(
        "127.0.0.1", f"{preset.name}.example.test"
    )
    assert presets.recognise(preset.extender | {"urlPrefix": url}) == preset.name


@pytest.mark.parametrize("name", ["acme", "csi"])
def test_the_users_own_preset_is_used_and_listed(node, name):
    node.write(f"/etc/schedpatch/presets/{name}.yaml", PRESET)
    node.run("apply", f"--extender={name}")
    assert extender(node) == yaml.safe_load(PRESET)["extender"]
    assert f"{name}: Ours" in schedpatch("presets", "--root", node.root).stdout

    node.path(f"/etc/schedpatch/presets/{name}.yaml").unlink()
    assert not node.run("apply", "--json").json["changed"]


@pytest.mark.parametrize(
    "text", ["", "[", "- a", "summary: a", "extender: 3", PRESET.replace("filterV", "filtrV")]
)
def test_a_broken_preset_is_named_and_stops_no_other(node, text):
    node.write("/etc/schedpatch/presets/acme.yaml", text)
    assert "presets/acme.yaml" in node.run("apply", "--extender=acme", status=2).stderr
    assert "presets/acme.yaml" in schedpatch("presets", "--root", node.root).stderr
    node.run("apply", "--extender=csi")
