import json
import textwrap

import pytest

from schedpatch.config import patches, presets
from schedpatch.config.scoring import Scoring, spread_patch
from schedpatch.model import Source
from tests.unit.config.support import config_of, extender, fixture, patch, refused, render

SITE = fixture("site.yaml").text
IN_CONFIG_MAP = "kind: ConfigMap\ndata:\n  note: hello\n  config.yaml: |\n"


def test_csi_is_the_documented_extender():
    assert config_of(render(34, extender(" CSI ")))["extenders"] == [
        {
            "urlPrefix": "http://127.0.0.1:8889",
            "filterVerb": "filter",
            "prioritizeVerb": "prioritize",
            "weight": 1,
            "enableHTTPS": False,
            "nodeCacheCapable": False,
            "ignorable": True,
            "httpTimeout": "900ms",
        }
    ]


@pytest.mark.parametrize("preset", presets.catalog(), ids=lambda preset: preset.name)
@pytest.mark.parametrize("minor", [17, 20, 34])
def test_every_preset_renders(preset, minor):
    url = preset.extender.get("urlPrefix", "http://10.0.0.1:1")
    assert render(minor, extender(f"{preset.name}={url}")).extenders == (
        {**preset.extender, "urlPrefix": url},
    )


def test_another_name_gets_csis_settings_and_is_told_so():
    made, (note,) = patches.from_extender("ours=http://[::1]:9/x")
    assert render(34, made).extenders[0]["urlPrefix"] == "http://[::1]:9/x"
    assert "httpTimeout: 900ms" in note.message


def test_the_urls_scheme_decides_about_tls():
    assert render(34, extender("hami=https://10.0.0.1")).needs.files == ("/etc/schedpatch/hami/ca.crt",)
    assert render(34, extender("intel-tas=http://10.0.0.1")).needs.files == ()


@pytest.mark.parametrize(
    ("make", "value", "advice"),
    [
        (patches.from_extender, "topolvn", "Did you mean topolvm?"),
        (patches.from_extender, "elastic-gpu", "CLUSTER_IP"),
        (patches.from_extender, "http://a:1", "mine=http"),
        (patches.from_extender, "../x=http://a", "letters"),
        (patches.from_extender, "csi=", "http://"),
        (patches.from_extender, "csi=127.0.0.1:8889", "http://"),
        (patches.from_extender, "csi=http://a:99999", "http://"),
        (patches.from_extender, "csi=http://a/\nb", "http://"),
        (patches.from_extender, "csi=http://me:s3cret@a", "http://"),
        (Scoring.named, "packed", "Did you mean pack?"),
        (spread_patch, "zone:0", "zone:1"),
        (spread_patch, "a b", "zone:1"),
        (patches.from_image, "a b", "kube-scheduler:v1"),
        (patches.from_image, "--privileged", "kube-scheduler:v1"),
        (patches.from_scheduler_arg, "--config=/x", "-f"),
        (patches.from_scheduler_arg, "policy_configmap=x", "-f"),
        (patches.from_scheduler_arg, "kube-api-qps=5", "clientConnection.qps"),
        (patches.from_scheduler_arg, "leader-elect=false", "node's scheduler"),
        (patches.from_scheduler_arg, "version", "Leave it out"),
        (patches.from_scheduler_arg, "v=1\n", "Remove it"),
        (patches.from_scheduler_arg, "v", "v=4"),
        (patches.from_scheduler_arg, "feature-gates=Gate", "SomeGate=true"),
    ],
)
def test_bad_options(make, value, advice):
    (finding,) = refused(make, value)
    assert advice in finding.remedy
    assert "s3cret" not in repr(finding)


def test_option_patches_have_fixed_names():
    made = (
        Scoring.named("MostAllocated").patch(),
        spread_patch("example.com/rack:2"),
        patches.from_image("mirror:5000/team/scheduler:v1"),
        patches.from_scheduler_arg("--log_flush_frequency=1s"),
    )
    assert [each.name for each in made] == [
        "scoring",
        "spread.example.com/rack",
        "image",
        "arg.log-flush-frequency",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + SITE.replace("\n", "\r\n"),
        f"# note\n---\n{SITE}---\n",
        f"---\n---\n{SITE}...\n",
        textwrap.indent(f"---\n{SITE}", "    "),
        IN_CONFIG_MAP + textwrap.indent(SITE, "    "),
        json.dumps({"kind": "ConfigMap", "data": {"config.yaml": SITE}}),
    ],
    ids=["windows", "separators", "empty-first", "indented", "config-map", "json-config-map"],
)
def test_files_as_people_save_them(text):
    saved = patches.from_file("site", Source("/site.yaml", text))
    assert saved.text == text
    assert render(34, saved).files == render(34, patch(SITE)).files


def test_lines_count_from_the_top_of_a_config_map():
    wrapped = patch(IN_CONFIG_MAP + "    kind: KubeSchedulerConfiguration\n    paralelism: 4\n")
    (finding,) = refused(render, 34, wrapped)
    assert (finding.where, finding.remedy) == ("/mine.yaml:6: paralelism", "Did you mean parallelism?")


def test_a_second_document_is_refused_by_name():
    (finding,) = refused(patch, "parallelism: 4\n---\nkind: Pod\n")
    assert (finding.where, "kind Pod" in finding.message) == ("/mine.yaml:3", True)


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("# nothing", "empty"),
        ("- urlPrefix: http://a", "wrong-type"),
        ("kind: Pod", "wrong-kind"),
        ("apiVersion: kubescheduler.config.k8s.io/v2", "api-version"),
        ("kind: ConfigMap\ndata: {a: b, c: d}", "config-map"),
    ],
)
def test_wrong_files(text, code):
    assert refused(patch, text)[0].code == code
