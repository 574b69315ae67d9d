"""State that an earlier release wrote opens whole, and still does its work."""

import json
import shutil
from dataclasses import replace

import pytest

from schedpatch.model import Edit
from schedpatch.store import format as revision_format
from tests.support.samples import FIXTURES, MANIFEST, STATE

FORMAT_1 = FIXTURES / "state" / "format-1"
RECORDS = sorted(FORMAT_1.glob(f"{STATE[1:]}/revisions/*/revision.json"))


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path, value


def test_no_field_is_lost_in_reading():
    assert len(RECORDS) == 3
    for record in RECORDS:
        written = json.loads(record.read_bytes())
        del written["format_version"]
        again = json.loads(revision_format.encode(revision_format.decode(record.read_bytes(), record.name)))
        assert set(leaves(written)) <= set(leaves(again))


def test_any_bytes_survive_and_unknown_fields_are_ignored():
    revision = revision_format.decode(RECORDS[0].read_bytes(), "record")
    revision = replace(revision, edits=(Edit("/file", "unit", bytes(range(256)), "é".encode("utf-16")),))
    content = json.dumps(json.loads(revision_format.encode(revision)) | {"later": 1}).encode()
    assert revision_format.decode(content, "record") == revision


@pytest.mark.parametrize(
    ("command", "patches"),
    [("apply", ["arg.bind-address", "csi", "image", "tls"]), ("rollback", ["csi"]), ("uninstall", [])],
)
def test_its_unfinished_change_is_recovered_and_its_original_comes_back(sample, command, patches):
    node = sample("kubeadm-1.34")
    shutil.copytree(FORMAT_1, node.root, dirs_exist_ok=True)
    run = node.run(command, "--json")
    assert "recovered" in run.codes
    assert run.json["patches"] == patches
    node.run("uninstall")
    assert node.read(MANIFEST) == node.read(f"{STATE}/revisions/1/backup{MANIFEST}")
