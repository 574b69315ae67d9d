"""Files as vendors ship them and people save them. Nothing changes its meaning in silence."""

import json
import textwrap

import pytest

from schedpatch.config import documents
from schedpatch.model import Source
from tests.support.samples import CONFIG, schedpatch

HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
EXTENDER = {"urlPrefix": "http://127.0.0.1:7005", "filterVerb": "f", "ignorable": True}
WHOLE = f"{HEAD}extenders: [{json.dumps(EXTENDER)}]\n"
POLICY = json.dumps({"kind": "Policy", "apiVersion": "v1", "extenders": [EXTENDER]})
NAMES_A_POLICY = HEAD.replace("/v1", "/v1alpha1") + "algorithmSource: {policy: {file: {path: /p.json}}}\n"
SPELT_OUT = (
    HEAD + "profiles: [{schedulerName: pack, plugins: {queueSort: {enabled: [{name: PrioritySort}]}}}]"
)
OTHERS = [
    {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "vendor"}},
    {"apiVersion": "kyverno.io/v1", "kind": "Policy", "metadata": {"name": "vendor"}},
    {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"a.conf": "listen: ["}},
    {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "tools"},
        "data": {
            "policy.yaml": "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\nprofiles: []\n",
            "install.sh": f"cat > config.yaml <<END\n{HEAD}END\n",
            "entry": f"#!/bin/sh\ncat <<END\n{HEAD}END\n",
        },
    },
]


def config_map(**data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "scheduler"}, "data": data}


def manifest(*objects):
    return "---\n".join(map(documents.dump, objects))


def apply(node, *texts, status=0):
    for index, text in enumerate(texts):
        node.write(f"/root/{index}.yaml", text)
    files = (word for index in range(len(texts)) for word in ("-f", node.path(f"/root/{index}.yaml")))
    return node.run("apply", *files, "--json", status=status)


def said(run, code):
    [finding] = (each for each in run.json["findings"] if each["code"] == code)
    return f"{finding['severity']}: {finding['where']}: {finding['message']} {finding['remedy']}"


def written(node):
    return documents.load(Source(CONFIG, node.read(CONFIG)))


@pytest.mark.parametrize(
    "text",
    [
        manifest(*OTHERS, config_map(c=WHOLE), OTHERS[0]),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [*OTHERS, config_map(c=WHOLE)]}),
        manifest(config_map(**{"policy.cfg": POLICY}), *OTHERS),
        manifest(config_map(c=NAMES_A_POLICY, p=POLICY), *OTHERS),
        f"{WHOLE}---\n{manifest(*OTHERS)}",
    ],
    ids=["documents", "list", "policy", "config-and-policy", "bare-config"],
)
def test_the_schedulers_configuration_is_found_among_a_vendors_objects(sample, text):
    node = sample("kubeadm-1.34")
    assert "other-objects" in apply(node, text).codes
    assert written(node)["extenders"] == [EXTENDER]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (manifest(config_map(c=WHOLE), config_map(c=HEAD)), "second-document"),
        (manifest(*OTHERS), "config-map"),
    ],
)
def test_a_vendors_file_with_two_configs_or_none_is_refused(sample, text, code):
    assert apply(sample("kubeadm-1.34"), text, status=2).codes == [code]


def test_a_mistake_inside_a_vendors_file_is_given_its_line(sample):
    text = manifest(*OTHERS, config_map(c=f"{HEAD}paralelism: 4\n"))
    line = text.splitlines().index("    paralelism: 4") + 1
    assert f"0.yaml:{line}: paralelism" in said(
        apply(sample("kubeadm-1.34"), text, status=2), "unknown-field"
    )


@pytest.mark.parametrize("name", ["kubeadm-1.17", "kubeadm-1.34"])
def test_a_config_may_name_a_policy_that_is_given_too(sample, name):
    node = sample(name)
    assert "its own -f" in said(apply(node, NAMES_A_POLICY, status=2), "inexpressible")
    apply(node, NAMES_A_POLICY, POLICY)
    assert "7005" in "".join(file.read_text() for file in node.path(CONFIG).parent.iterdir())


def test_a_key_that_a_policys_scheduler_ignored_is_dropped_but_a_misspelt_one_is_refused(sample):
    node = sample("kubeadm-1.34")
    run = apply(node, POLICY.replace('"filterVerb"', '"apiVersion": "v1beta1", "filterVerb"'))
    assert said(run, "unknown-field").startswith("warning") and "top level" not in run.stdout
    assert written(node)["extenders"] == [EXTENDER]
    assert (
        "Did you mean ignorable?" in apply(node, POLICY.replace("ignorable", "ignoreable"), status=2).stdout
    )


@pytest.mark.parametrize("name", ["kubeadm-1.25", "kubeadm-1.34"])
def test_spelling_out_the_default_queue_keeps_the_format_and_so_the_weights(sample, name):
    node = sample(name)
    assert "default-weights" not in apply(node, SPELT_OUT).codes
    assert written(node)["apiVersion"].endswith("/v1")
    assert written(node)["profiles"] == [{"schedulerName": "default-scheduler"}, {"schedulerName": "pack"}]


def test_a_format_that_an_earlier_release_chose_is_kept_with_a_warning(sample, monkeypatch):
    node = sample("kubeadm-1.25")
    with monkeypatch.context() as released:
        released.setattr("schedpatch.config.convert.queues.unify_queue_sort", lambda *args: None)
        apply(node, SPELT_OUT)
    run = node.run("apply", "--json")
    assert not run.json["changed"] and written(node)["apiVersion"].endswith("/v1beta2")
    assert "TaintToleration 3" in said(run, "default-weights")


@pytest.mark.parametrize(
    ("profiles", "settings", "warns"),
    [
        (["disks"], {}, True),
        (["disks"], {"managedResources": [{"name": "a.io/disk"}]}, False),
        (["disks", "default-scheduler"], {}, False),
    ],
)
def test_an_extender_meant_for_a_second_scheduler_is_said_to_see_every_pod(sample, profiles, settings, warns):
    config = {"profiles": [{"schedulerName": name} for name in profiles], "extenders": [EXTENDER | settings]}
    run = apply(sample("kubeadm-1.34"), json.dumps(config))
    assert ("extender-widened" in run.codes) == warns
    assert 'only to pods whose schedulerName is "disks"' in said(run, "other-profile")


def test_so_is_one_in_a_policy_that_comes_with_another_schedulers_name(sample):
    text = manifest(config_map(c=f"{NAMES_A_POLICY}schedulerName: disks\n", p=POLICY))
    assert "extender-widened" in apply(sample("kubeadm-1.34"), text).codes


@pytest.mark.parametrize(("name", "warns"), [("kubeadm-1.29", True), ("kubeadm-1.32", False)])
def test_ignorable_is_said_not_to_cover_binding_where_it_does_not(sample, name, warns):
    text = json.dumps({"extenders": [EXTENDER | {"bindVerb": "b"}]})
    assert ("ignorable-binder" in apply(sample(name), text).codes) == warns


def test_the_same_file_from_another_checkout_changes_nothing(sample):
    node = sample("kubeadm-1.34")
    for folder, text in (("one", WHOLE), ("two", WHOLE.replace("\n", "\r\n")), ("three", HEAD)):
        node.write(f"/{folder}/site.yaml", text)
    node.run("apply", "-f", node.path("/one/site.yaml"))
    again = node.run("apply", "-f", node.path("/two/site.yaml"), "--json")
    assert not again.json["changed"] and "replaced" not in again.codes
    assert node.run("apply", "-f", node.path("/three/site.yaml"), "--json", status=2).codes == ["name-taken"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            f"{HEAD}\t# why\nparallelism: 4\n".encode(),
            "0.yaml:3: is not valid YAML or JSON Indent with spaces",
        ),
        (
            f"{HEAD}profiles:\n- schedulerName: a\n\t# why\n".encode(),
            "0.yaml:5: is not valid YAML or JSON Indent",
        ),
        (
            f"{HEAD}# caf\xe9\n".encode("cp1252"),
            "0.yaml:3: is not UTF-8 text: byte 0xE9 is from another encoding",
        ),
        (HEAD.replace(": ", ":\xa0", 1).encode(), "0.yaml:1: has a key that is read as text Replace"),
        ("profiles:\n- schedulerName:\xa0a\n".encode(), "0.yaml:2: has a key that is read as text Replace"),
        (b'{\n// why\n"parallelism": 4}', "0.yaml:2: is not valid YAML or JSON JSON has no comments"),
    ],
)
def test_what_the_scheduler_would_refuse_too_is_named_as_the_cause(sample, content, cause):
    run = apply(sample("kubeadm-1.34"), content, status=2)
    assert cause in said(run, run.codes[0])


def test_thousands_of_mistakes_get_a_screenful(sample):
    run = apply(sample("kubeadm-1.34"), "".join(f"key{n}: 1\n" for n in range(3000)), status=2)
    assert len(run.codes) == 21 and "are not listed" in run.json["findings"][-1]["message"]


def validate(text, version, status=0):
    return schedpatch("validate", "-", "--kube-version", version, "--json", stdin=text, status=status)


@pytest.mark.parametrize("version", ["1.17", "1.34"])
def test_what_render_prints_is_valid_away_from_a_node(version):
    text = schedpatch("render", "--extender", "csi", "--kube-version", version, "--distro", "kops").stdout
    assert "not-checked" in validate(text, version).codes


@pytest.mark.parametrize(
    "wrap",
    [
        str,
        lambda text: manifest(*OTHERS, config_map(c="profiles:\n- {}\n" + text)),
        lambda text: "---\n# Source: empty.yaml\n---\n" + manifest(config_map(c="profiles:\n- {}\n" + text)),
        lambda text: manifest(
            {"apiVersion": "v1", "kind": "ConfigMapList", "items": [config_map(c="profiles:\n- {}\n" + text)]}
        ),
    ],
    ids=["fragment", "among-others", "from-helm", "list"],
)
def test_a_partial_patch_is_validated_as_one(wrap):
    assert "as-patch" in validate(wrap("parallelism: 4\n"), "1.34").codes
    assert "bad-value" in validate(wrap("parallelism: -4\n"), "1.34", status=1).codes


def test_both_api_groups_are_named_where_only_the_group_is_wrong():
    run = validate(
        "apiVersion: componentconfig/v1alpha1\nkind: KubeSchedulerConfiguration\n", "1.17", status=1
    )
    assert "read componentconfig/v1alpha1; it reads kubescheduler.config.k8s.io/v1alpha1" in run.stdout


def test_a_newer_schedulers_plugins_and_fields_are_left_for_it_to_judge():
    text = textwrap.dedent("""
        profiles:
        - plugins:
            placementGenerate: {enabled: [{name: TopologyPlacementGenerator}]}
            placementScore: {enabled: [{name: PodGroupPodsCount, weight: 2}]}
            podGroupPostFilter: {enabled: [{name: DefaultPreemption}]}
            whollyNew: {enabled: [{name: Unheard}]}
          pluginConfig: [{name: NodeResourcesFit, args: {brandNew: true}}]
    """)
    run = schedpatch("render", "-f", "-", "--kube-version", "1.37", stdin=text)
    [given], [profile] = (documents.load(Source("", each))["profiles"] for each in (text, run.stdout))
    assert (
        profile == given | {"schedulerName": "default-scheduler"}
        and "to the scheduler unchanged" in run.stderr
    )

    validate(text, "1.34", status=1)
    for slip in (text.replace("placementScore", "placementScor"), text.replace("Unheard", "NodeAfinity")):
        assert "Did you mean" in validate(slip, "1.37", status=1).stdout


def test_a_password_in_a_url_is_never_shown(sample):
    node = sample("kubeadm-1.34")
    node.write("/p.yaml", WHOLE.replace("//", "//ann@example.test:hunter2@"))
    commands = [("plan", "-f", node.path("/p.yaml")), ("apply", "-f", node.path("/p.yaml"))]
    shown = [node.run(*each, "--verbose").output for each in (*commands, ["status"], ["doctor"], ["history"])]
    assert "********@127.0.0.1" in shown[0] and "hunter2" not in "".join(shown)
