"""Snapshots as kubectl prints them and as people save them."""

import json

import pytest
import yaml

from schedpatch.model import Refused
from schedpatch.simulator.snapshot import files, objects
from schedpatch.simulator.snapshot.shapes import CLUSTER_KINDS
from tests.support.clusters import item, listing, node, nodes, pod
from tests.support.samples import schedpatch

NODES, PODS = nodes(2), [pod("web", "worker-0", labels={"note": "café", "day": "2024-01-01"})]
ALL = [*NODES, *PODS]
JSON, YAML = json.dumps(listing(ALL), indent=4), yaml.safe_dump(listing(ALL), allow_unicode=True)


def typed(kind, items):
    bare = [
        {key: value for key, value in each.items() if key not in ("kind", "apiVersion")} for each in items
    ]
    return {"apiVersion": "v1", "items": bare, "kind": f"{kind}List"}


FORMS = {
    "yaml": YAML,
    "documents": "# Ours\n---\n" + yaml.safe_dump_all(ALL) + "---\n",
    "typed lists": yaml.safe_dump_all([typed("Node", NODES), typed("Pod", PODS)]),
    "appended": "\n".join(json.dumps(each, indent=2) for each in (typed("Node", NODES), listing(PODS))),
    "array": json.dumps(ALL),
    "bom": JSON.encode("utf-8-sig"),
    "powershell json": JSON.replace("\n", "\r\n").encode("utf-16"),
    "powershell yaml": YAML.replace("\n", "\r\n").encode("utf-16"),
    "nulls": JSON.replace('"spec": {', '"spec": {"tolerations": null, "taints": null,').replace(
        "null,}", "null}"
    ),
    "other kinds": json.dumps(
        listing(
            [
                *ALL,
                item("Secret", "s"),
                item("Node", "x", "longhorn.io/v1", spec=1),
                item("AllowList", "y", "a/v1"),
            ]
        )
    ),
    "large": json.dumps(listing([*ALL, item("ConfigMap", "c", data={"k": "é" * 2**21})]), ensure_ascii=False),
}
LAUGHS = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 30))


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "cluster").write_bytes(content if isinstance(content, bytes) else content.encode())
        return files.read(str(tmp_path / "cluster"), CLUSTER_KINDS).by_resource

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(read, form):
    found = read(FORMS[form])
    assert found == read(JSON)
    assert list(found["nodes"]) == ["/worker-0", "/worker-1"]
    assert found["pods"]["default/web"]["metadata"]["labels"] == {"note": "café", "day": "2024-01-01"}


def test_anchors_merges_and_bare_numbers(read):
    found = read(
        "kind: List\nitems:\n- &a {kind: Node, metadata: {name: a}, status: {capacity: {cpu: 0.5}}}\n"
        "- {<<: *a, metadata: {name: b, creationTimestamp: 2024-01-01T00:00:00Z}}\n"
    )
    assert found["nodes"]["/b"]["status"]["allocatable"] == {"cpu": 0.5}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (JSON[:500], "is not valid JSON"),
        ('{\n"kind": "List",\n"items": [}', "cluster:3: is not valid JSON"),
        (YAML.partition("\nkind: List")[0], "cut short"),
        ("kind: List\nitems:\n\t- a", "cluster:3: is not valid YAML"),
        (YAML + YAML, "apiVersion is given twice"),
        ("NAME STATUS\nworker-0 Ready\n", "does not hold Kubernetes objects"),
        ('{"kind": "List", "items": [1]}', "does not hold Kubernetes objects"),
        (json.dumps(node("a", cpu="lots")), "'lots' is not a quantity"),
        (json.dumps(pod("a", memory="-1Gi")), "'-1Gi' is not a quantity"),
        (json.dumps(pod("a", cpu="1e999999999")), "is not a quantity"),
        (json.dumps(pod("a", tolerations="all")), "$.spec.tolerations"),
        ('{"kind": "Node", "metadata": {}}', "it has no name"),
        (json.dumps(pod("my café")), "is not a Kubernetes name"),
        (JSON.replace('"Pod"', '"pod "'), "must be written Pod"),
        (JSON.encode("utf-16-le"), "is not text"),
        (b"\x1f\x8b\x08", "is not text"),
        ("a: \x07", "cannot be parsed"),
        ("[" * 100_000, "cannot be parsed"),
        ("a: " + "[" * 200, "nested too deeply"),
        (LAUGHS, "aliases expand too far"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_what_is_malformed_is_refused(read, content, said):
    with pytest.raises(Refused) as caught:
        read(content)
    assert said in str(caught.value)
    assert caught.value.findings[0].remedy


def test_what_is_too_large_is_refused(read, tmp_path):
    assert objects.MAX_COUNTS["nodes"] > 5000 and objects.MAX_COUNTS["pods"] > 150_000
    with pytest.raises(Refused, match="more than 10,000 nodes"):
        read(json.dumps(listing(nodes(10_001))))
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(Refused, match="larger than 4 GiB"):
        files.read(str(tmp_path / "sparse"), CLUSTER_KINDS)


@pytest.mark.parametrize(
    ("content", "mode", "said"),
    [
        (None, 0, "does not exist"),
        ("text", 0o644, "is not executable"),
        ("text", 0o755, "cannot be run"),
        ("#!/bin/sh\necho Kubernetes v1.34.3", 0o755, "is not a kube-scheduler"),
    ],
)
def test_a_scheduler_that_is_none_is_refused(tmp_path, content, mode, said):
    if content:
        (tmp_path / "program").write_text(content)
        (tmp_path / "program").chmod(mode)
    run = schedpatch("simulate", "--snapshot", "-", "--scheduler", tmp_path / "program", stdin=JSON, status=2)
    assert said in run.stderr


def test_it_needs_a_scheduler_and_a_cluster(sample):
    assert schedpatch("simulate", "--snapshot", "-", "--json", stdin=JSON, status=2).codes == ["no-scheduler"]
    assert sample("kubeadm-1.34").run("simulate", "--json", status=2).codes == ["no-cluster"]
