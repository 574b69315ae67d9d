"""The CRD on a real API server, the JSON Schema and `validate`, which must agree on what is misspelt."""

import json
import runpy

import jsonschema
import pytest

from tests.lab.sandbox import CHECKOUT
from tests.support import resources
from tests.support.samples import schedpatch

GENERATED = runpy.run_path(str(CHECKOUT / "packaging/schema/generate.py"))
SCHEMA = json.loads(GENERATED["JSON_SCHEMA"].read_text())
PACK, CSI = {"scoring": "pack"}, {"preset": "csi"}
SERVICE = {"namespace": "acme", "name": "extender", "port": 80}
FIT = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
NO_IMAGES = {"score": {"disabled": [{"name": "ImageLocality"}]}}
GOOD = [
    PACK | {"weights": {"nvidia.com/gpu": 10}, "fillTo": 75, "profile": "batch", "preview": True},
    {"spread": [{"key": "zone", "maxSkew": 2}], "allow": ["unknown-label"]},
    {
        "extender": {
            "service": SERVICE,
            "settings": {"httpTimeout": "1m0.5s", "managedResources": [{"name": "a.b/c"}]},
        }
    },
    {"extender": CSI | {"settings": {"httpTimeout": 500_000_000, "prioritizeVerb": ""}}},
    {"config": {"parallelism": 8, "profiles": [{"plugins": NO_IMAGES, "pluginConfig": [FIT]}]}},
]
BAD = [
    PACK | {"fillto": 75},
    PACK | {"fillTo": 101},
    PACK | {"preview": "yes"},
    PACK | {"allow": ["rule-droped"]},
    {"scoring": "most-alocated"},
    {"scoring": "MostAllocated"},
    {"spread": [{"key": "zone", "maxskew": 2}]},
    {"extender": {"preset": "CSI"}},
    {"extender": {"service": SERVICE | {"prot": 80}}},
    {"extender": CSI | {"settings": {"httpTimout": "5s"}}},
    {"extender": CSI | {"settings": {"httpTimeout": "5 seconds"}}},
    {"extender": CSI | {"settings": {"tlsConfig": {"caFile": "/etc/shadow"}}}},
    {"config": {"Parallelism": 8}},
    {"config": {"leaderElection": {"leaderElect": False}}},
    {"config": {"profiles": [{"plugins": {"score": {"disable": [{"name": "ImageLocality"}]}}}]}},
]
CASES = [
    *(({"spec": spec}, True) for spec in GOOD),
    *(({"spec": spec}, False) for spec in BAD),
    ({"spec": PACK, "preview": True}, False),
    ({"spce": PACK}, False),
]


@pytest.fixture(scope="module")
def node(booted):
    resources.install_crd(booted)
    yield booted
    booted.kubectl("delete", "crd/schedulerpatches.schedpatch.io")


def test_the_crd_and_the_schema_are_up_to_date():
    for path, content in GENERATED["files"]().items():
        assert path.read_text() == content, "run `make generated`"


@pytest.mark.parametrize(("fields", "is_good"), CASES, ids=lambda each: json.dumps(each)[:90])
def test_all_three_give_one_verdict(node, tmp_path, fields, is_good):
    resource = resources.HEAD | {"metadata": {"name": "mine", "labels": {"a": "b"}}} | fields
    (file := tmp_path / "mine.json").write_text(json.dumps(resource))

    # With the client's own strictness off, as under Helm 3.
    sent = node.kubectl(
        "create", "--dry-run=server", "--validate=false", "-ojson", "-f-", input=file.read_text(), check=False
    )
    assert (sent.returncode == 0) == is_good, sent.stderr
    assert json.loads(sent.stdout)["spec"] == fields["spec"] if is_good else "is invalid" in sent.stderr
    assert jsonschema.Draft7Validator(SCHEMA).is_valid(resource) == is_good
    schedpatch("validate", file, "--kube-version=1.34", status=0 if is_good else 1)
