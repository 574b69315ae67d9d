import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schedpatch.config import patches
from schedpatch.config.documents import dump, load, references
from schedpatch.config.scoring import Scoring, spread_patch
from schedpatch.config.tables.access import rules_for
from schedpatch.config.validate import validate
from schedpatch.model import KubeVersion, Refused, Source, errors_in
from tests.unit.config.support import FIXTURES, codes, fixture, patch, refused, render, source

VERDICTS = FIXTURES / "verdicts"
ROWS = list(csv.DictReader((VERDICTS / "verdicts.tsv").read_text().splitlines(), delimiter="\t"))
SAMPLES = [load(Source(path.name, path.read_text())) for path in sorted(FIXTURES.glob("[cv]*/*.[yj]*"))]


def read(path):
    return Source(path, (VERDICTS / path).read_text()) if (VERDICTS / path).is_file() else None


def check(name, minor, **node):
    return validate(read(name), KubeVersion(minor), read=read, **node)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["file"])
def test_verdicts_are_the_real_schedulers(row):
    versions = row.keys() - {"file"}
    errors = {
        version: errors_in(check(row["file"], KubeVersion.parse(version).minor)) for version in versions
    }
    assert {version: "reject" if errors[version] else "accept" for version in versions} == {
        version: row[version] for version in versions
    }
    assert all(error.where and error.remedy for found in errors.values() for error in found)


@pytest.mark.parametrize(
    ("name", "minor", "code"),
    [
        ("v1-pluginconfig-misspelt-plugin.yaml", 34, "unknown-plugin"),
        ("v1-disable-unknown-plugin.yaml", 34, "unknown-plugin"),
        ("v1-second-document.yaml", 34, "second-document"),
        ("v1-extender-listed-twice.yaml", 34, "duplicate-extender"),
        ("v1alpha1-extender.yaml", 17, "unknown-field"),
        ("v1alpha1-duplicate-key.yaml", 17, "duplicate-key"),
        ("v1beta1-binpack-strategy.yaml", 22, "no-effect"),
        ("v1beta2-multipoint.yaml", 23, "no-effect"),
    ],
)
def test_what_is_accepted_and_ignored_is_a_warning(name, minor, code):
    assert [(finding.severity, finding.code) for finding in check(name, minor)] == [("warning", code)]


def test_flags_count():
    assert errors_in(check("v1-lease-retry-too-long.yaml", 34, flags={"leader-elect": "false"})) == []
    assert check("v1-minimal.yaml", 34, flags={"policy-configmap": "p"})[0].code == "dead-flag"
    beside_policy = {"policy-config-file": "support/policy.yaml"}
    assert check("v1beta1-extender.yaml", 21, flags=beside_policy)[0].severity == "warning"
    assert check("v1beta1-spread-list.yaml", 21, flags=beside_policy)[0].severity == "error"


def test_a_policy_is_read_up_to_1_22():
    assert check("support/policy.yaml", 22) == []
    assert check("support/policy.yaml", 23)[0].code == "policy-removed"


def test_profiles_as_a_map_is_refused_with_the_corrected_form():
    (finding,) = refused(render, 34, patch(read("v1-profiles-as-map.yaml").text))
    assert finding.where == "/mine.yaml:5: profiles"
    assert "profiles:\n- schedulerName: default-scheduler\n  pluginConfig: ..." in finding.remedy


def test_a_misspelt_name_is_refused_in_a_patch_and_tolerated_in_a_base():
    misspelt = read("v1-pluginconfig-misspelt-plugin.yaml")
    assert refused(render, 34, patch(misspelt.text))[0].remedy == "Did you mean NodeResourcesFit?"
    assert "unknown-plugin" in codes(render(34, config=misspelt))


def test_one_run_gives_every_error_once():
    text = """
    percentageOfNodeToScore: 5
    podMaxBackoffSeconds: 0
    extenders:
    - urlPrefix: http://a
      prioritizeVerb: p
      weight: "1"
      httpTimeout: 15
      tlsConfig: {caFile: ca.crt}
    profiles:
    - plugins:
        filter:
          enabled: [{name: ImageLocality}]
    """
    assert sorted(finding.where for finding in refused(render, 34, patch(text))) == [
        "/mine.yaml:12: profiles[0].plugins.filter.enabled[0].name",
        "/mine.yaml:1: percentageOfNodeToScore",
        "/mine.yaml:2: podMaxBackoffSeconds",
        "/mine.yaml:6: extenders[0].weight",
        "/mine.yaml:7: extenders[0].httpTimeout",
        "/mine.yaml:8: extenders[0].tlsConfig.caFile",
    ]


def test_a_filter_without_its_pre_filter_is_a_warning():
    text = "profiles: [{plugins: {preFilter: {disabled: [{name: NodePorts}]}}}]"
    assert "unprepared-plugin" in codes(render(34, patch(text)))


def test_ignored_resources_clash_with_an_extenders():
    ours = source(
        "profiles: [{pluginConfig: [{name: NodeResourcesFit, args: {ignoredResources: [a.b/c]}}]}]", "v1"
    )
    topolvm, _ = patches.from_extender("topolvm")
    assert refused(render, 21, topolvm, config=ours)[0].code == "ignored-resources"
    assert "ignored-resources" in codes(render(22, topolvm, config=ours))


def test_an_extender_that_ignores_resources_needs_the_fit_plugin():
    unfit = patch("profiles: [{plugins: {multiPoint: {disabled: [{name: NodeResourcesFit}]}}}]")
    assert refused(render, 34, unfit, patches.from_extender("topolvm")[0])[0].code == "ignored-resources"


def damage(value, draw):
    """Return the value with one part of it replaced or removed."""
    if isinstance(value, dict | list) and value and draw(st.integers(0, 7)):
        copy = value.copy()
        key = draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
        if draw(st.integers(0, 9)):
            copy[key] = damage(copy[key], draw)
        else:
            del copy[key]
        return copy
    return draw(
        st.sampled_from([None, "", "*", "x", -1, 1e99, True, [], {}, [None], [[]], [{}], {"name": 1}])
    )


@settings(deadline=None, derandomize=True, max_examples=150)
@given(st.sampled_from([*SAMPLES, load(fixture("packing-policy.json"))]), st.integers(8, 37), st.data())
def test_damaged_documents_give_findings_and_never_a_traceback(sample, minor, data):
    damaged, version = Source("/f", dump(damage(sample, data.draw))), KubeVersion(minor)
    assert all(finding.where for finding in validate(damaged, version, read=lambda path: None))
    assert isinstance(references.extenders_in(damaged) + references.files_named(damaged), list)
    assert isinstance(rules_for(damaged, version), list)
    for attempt in (
        lambda: render(minor, patches.from_file("f", damaged), Scoring.named("most-allocated").patch()),
        lambda: render(minor, spread_patch("rack"), config=damaged),
        lambda: render(minor, policy=damaged),
    ):
        try:
            assert attempt().files
        except Refused as refusal:
            assert all(finding.remedy for finding in refusal.findings)


def test_a_nameless_plugin_beside_nameless_arguments_is_an_error_and_no_crash():
    text = (
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
        "profiles: [{plugins: {score: {enabled: [{weight: 1}]}}, pluginConfig: [{args: {}}]}]"
    )
    findings = validate(Source("nameless.yaml", text), KubeVersion(34), read=lambda path: None)
    assert "has no name, so it belongs to no plugin" in [finding.message for finding in findings]
