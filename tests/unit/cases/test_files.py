"""Files as people have them: wrapped, pasted, or with a slip."""

import json
import textwrap

import pytest

from schedpatch.config.documents import dump
from tests.support.cases import CASES, said
from tests.support.samples import MANIFEST, commands_in, schedpatch

CONFIG = {
    "apiVersion": "kubescheduler.config.k8s.io/v1",
    "kind": "KubeSchedulerConfiguration",
    "parallelism": 7,
}
TEXT = dump(CONFIG)
LOG = (CASES / "dump-logs/pasted.txt").read_text()


def render(text, status=0):
    return schedpatch("render", "-f-", "--kube-version=1.34", stdin=text, status=status)


def validate(text, status=0):
    return schedpatch("validate", "-", "--kube-version=1.34", "--json", stdin=text, status=status)


WRAPPED = {
    "helm-values": dump({"plugins": {"enabled": ["A"]}, "image": "x", "scheduler": {"config": CONFIG}}),
    "helm-values-without-kind": dump(
        {"kubeScheduler": {"config": {"parallelism": 7, "profiles": [{"schedulerName": "a"}]}}}
    ),
    "kops": dump(
        {"apiVersion": "kops.k8s.io/v1alpha2", "kind": "Cluster", "spec": {"fileAssets": [{"content": TEXT}]}}
    ),
    "cloud-init": "#cloud-config\n"
    + dump({"write_files": [{"path": "/a", "content": "x"}, {"path": "/s", "content": TEXT}]}),
    "cluster-api": "---\n".join(
        map(
            dump,
            [
                {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cni"}, "data": {"a": "b"}},
                {
                    "kind": "KubeadmControlPlane",
                    "metadata": {"name": "a"},
                    "spec": {"kubeadmConfigSpec": {"files": [{"content": TEXT}]}},
                },
            ],
        )
    ),
    "talos-machine": "version: v1alpha1\ncluster: {scheduler: {config: {parallelism: 7}}}\n"
    "---\napiVersion: v1alpha1\nkind: HostnameConfig\n",
    "no-names": dump({"scheduler": {"config": {"parallelism": 7, "profiles": [{"plugins": {}}]}}}),
    "no-kind-in-text": dump({"scheduler": {"config": "parallelism: 7\npercentageOfNodesToScore: 50\n"}}),
    "json": json.dumps({"a": [{"b": {"c": TEXT}}]}),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_config_inside_another_file_is_taken(name):
    assert "parallelism: 7" in render(WRAPPED[name]).stdout
    assert validate(WRAPPED[name]).json["valid"]
    assert "bad-value" in validate(WRAPPED[name].replace("parallelism: 7", "parallelism: -7"), status=1).codes


def test_an_error_inside_has_the_outer_files_line():
    text = (CASES / "embedded-config/talos.yaml").read_text().replace("35", "135")
    assert ":6: cluster.scheduler.config.percentageOfNodesToScore" in said(
        validate(text, status=1), "bad-value"
    )


def test_a_config_that_a_script_writes_is_pointed_at():
    script = dump({"runcmd": [f"set -e\ncat > /s.yaml <<EOF\n{TEXT}EOF\n"]})
    assert "runcmd: holds a scheduler config" in render(script, status=2).stderr


def test_a_misplaced_part_of_a_patch_is_not_taken_for_the_whole():
    text = "parallelism: 3\nconfig:\n  profiles: [{schedulerName: a}]\n"
    assert "config: is not a known field" in render(text, status=2).stderr


def test_a_file_of_another_kind_is_not_advised_to_change_its_kind():
    assert (
        "Give the scheduler's own config"
        in render("apiVersion: kops.k8s.io/v1\nkind: Cluster\n", status=2).stderr
    )


def test_a_whole_config_in_a_configmap_is_judged_as_its_scheduler_reads_it():
    run = schedpatch(
        "validate", CASES / "configmap-validate/cm.yaml", "--kube-version=1.34", "--json", status=1
    )
    assert [each["code"] for each in run.json["findings"] if each["severity"] == "error"] == ["api-version"]
    assert "night-scheduler" in schedpatch(*commands_in(run)[0]).stdout
    schedpatch("validate", CASES / "configmap-validate/cm.yaml", "--kube-version=1.28")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LOG, "is a scheduler's log"),
        (textwrap.indent(LOG, "2026-03-04T09:12:41.1Z stderr F "), "is a scheduler's log"),
        ("Flag --port has been deprecated\n" + LOG, "is a scheduler's log"),
        ((CASES / "dump-logs/reply.json").read_text(), "reply from /configz"),
        ("componentconfig:\n  Parallelism: 16\n", "reply from /configz"),
        ((CASES / "parse-cause/colon.yaml").read_text(), "space after the colon"),
        ('// exported\n{\n  "kind": "Policy"\n}', "JSON has no comments"),
        ('{"TypeMeta": {}, "Parallelism": 16}', "reply from /configz"),
        ("profiles:\n- schedulerName: \u201ca\u201d\n", "typographic quotes"),
        ("write_files: [{encoding: b64, content: YQ==}]", "another tool's file"),
        ("parallelism:8\n", "space after the colon"),
        ("leaderElection:\n  leaseDuration:30s\n", "space after the colon"),
        ("profiles: [{schedulerName:a}]\n", "space after the colon"),
        ("profiles:\n- schedulerName:a\n", "space after the colon"),
        ((CASES / "parse-cause/dash.yaml").read_text(), "space after the dash"),
        ("extenders:\n  -urlPrefix: http://a\n", "space after the dash"),
        ("extenders:\n-urlPrefix: http://a\n  filterVerb: f\n", "space after the dash"),
        ("profiles:\n\u2013 schedulerName: a\n", "typographic dash"),
        ((CASES / "parse-cause/pasted.yaml").read_text(), "non-breaking spaces"),
        ("profiles:\n-\u00a0schedulerName: a\n", "non-breaking spaces"),
        ((CASES / "nameless-args/spread.yaml").read_text(), "it is PodTopologySpread"),
        (
            "profiles: [{pluginConfig: [{args: {scoringStrategy: {type: MostAllocated}}}]}]",
            "it is NodeResourcesFit",
        ),
    ],
)
def test_a_refusal_names_the_cause(text, cause):
    assert cause in render(text, status=2).stderr
    assert cause in validate(text, status=1).stdout


def test_the_config_copied_from_a_log_is_read():
    assert "percentageOfNodesToScore: 35" in render("".join(LOG.splitlines(keepends=True)[1:-1])).stdout


def test_a_comment_may_follow_any_option(sample, tmp_path):
    node = sample("kubeadm-1.34")
    node.run("apply", "--patch-dir", CASES / "inline-comment/patches")
    assert "- --v=4\n" in node.read(MANIFEST)
    (tmp_path / "patches.conf").write_text("--scoring pack\t# cheaper\n--scheduler-arg vmodule=a#b=2 #\n")
    node.run("apply", "--patch-dir", tmp_path)
    assert "--vmodule=a#b=2\n" in node.read(MANIFEST)


def test_a_correction_changes_only_the_word_that_was_refused(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "topolmv.yaml").write_text("parallelism: 3")
    node = sample("kubeadm-1.34")
    for file in (CASES / "wrong-remedy/topolvm2.yaml", "topolmv.yaml"):
        [advised] = commands_in(node.run("plan", "--extender=topolmv", "-f", file, status=2))
        assert advised[advised.index("--file") + 1] == str(file) and "topolvm" in advised
        schedpatch(*advised)


@pytest.mark.parametrize(
    "line", ["--scheduler-arg v=4# for now", "--scheduler-arg v=4 // for now", "--extender csi ; a"]
)
def test_a_comment_of_another_kind_is_named(tmp_path, line):
    (tmp_path / "patches.conf").write_text(line)
    assert "comment" in schedpatch("render", "--patch-dir", tmp_path, "--kube-version=1.34", status=2).stderr


def test_every_typo_is_corrected_at_once_and_in_its_own_option(sample):
    run = sample("kubeadm-1.34").run(
        "plan", "--extender=topolmv", "--scoring=pakc", "--profile=pakc", status=2
    )
    for advised in commands_in(run):
        assert schedpatch(*advised, "--json").json["patches"] == ["scoring@pakc", "topolvm"]
