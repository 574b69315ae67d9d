"""However a manifest is written, only our lines change, and they come out again without a trace."""

import codecs
import difflib
import io
import json
import re
import shutil

import pytest
from ruamel.yaml import YAML

from schedpatch.wiring.staticpod.pod import Pod
from tests.support.samples import CONFIG, MANIFEST, STATE

PATCHES = ("--extender", "csi", "--scheduler-arg", "bind-address=0.0.0.0")


def load(text):
    return YAML(typ="safe", pure=True).load(text)


def dumped(text, *, flow=False, **indents):
    yaml, output = YAML(typ="safe", pure=True), io.StringIO()
    yaml.default_flow_style, yaml.width = flow, 1000
    yaml.indent(**indents)
    yaml.dump(load(text), output)
    return output.getvalue()


def with_anchors(text):
    text = text.replace("name: kubeconfig", "name: &volume kubeconfig", 1)
    return text.replace("name: kubeconfig", "name: *volume").replace("  labels:", "  labels: &labels")


LAYOUTS = {
    "stock": lambda text: text,
    "indented lists": lambda text: dumped(text, mapping=2, sequence=4, offset=2),
    "four spaces": lambda text: dumped(text, mapping=4, sequence=4, offset=0),
    "comments": lambda text: "# a: b\n---\n" + text.replace("\n", "  # - why:\n# --config=x\n\n"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "utf-16-le": lambda text: codecs.BOM_UTF16_LE + text.replace("\n", "\r\n").encode("utf-16-le"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-32-le": lambda text: codecs.BOM_UTF32_LE + text.encode("utf-32-le"),
    "utf-32-be": lambda text: codecs.BOM_UTF32_BE + text.encode("utf-32-be"),
    "no final newline": lambda text: text.removesuffix("\nstatus: {}\n"),
    "quoted": lambda text: re.sub(r"- (--.*)", r'- "\1"', text),
    "two-word flags": lambda text: re.sub(r"    - (--[\w-]*(?:config|address))=", r"    - \1\n    - ", text),
    "args": lambda text: text.replace("    - kube-scheduler\n", "    - kube-scheduler\n    args:\n"),
    "anchors": with_anchors,
    "emoji": lambda text: "# \U0001f680 é\n" + text,
    "flow lists": lambda text: dumped(text, flow=None),
    "json": lambda text: json.dumps(load(text), indent=2),
    "json on one line": lambda text: json.dumps(load(text), separators=(",", ":")),
}
# Adding to these puts a comma on a line that is already there.
FLOW = ("flow lists", "json", "json on one line")


def lines(content):
    return content.decode(json.detect_encoding(content)).splitlines()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_edit_is_minimal_and_its_undo_exact(sample, layout):
    node = sample("kubeadm-1.34")
    node.write(MANIFEST, LAYOUTS[layout](node.read(MANIFEST)))
    before, pristine = node.path(MANIFEST).read_bytes(), node.snapshot()
    node.run("apply", *PATCHES)

    after = node.path(MANIFEST).read_bytes()
    pod = Pod.parse(after, MANIFEST)
    assert (pod.flags["bind-address"], pod.host_path(pod.flags["config"])) == ("0.0.0.0", CONFIG)
    if layout.startswith("json"):
        assert json.loads(after) == pod.data
    if layout not in FLOW:
        [replaced] = [line for line in difflib.ndiff(lines(before), lines(after)) if line.startswith("-")]
        assert "127.0.0.1" in replaced

    # Without the state folder there is no copy to fall back on.
    shutil.rmtree(node.path(STATE))
    node.run("uninstall")
    assert node.snapshot() == pristine


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_an_edit_keeps_the_byte_order_mark_and_shows_a_readable_diff(sample, encoding):
    node = sample("kubeadm-1.34")
    node.write(MANIFEST, f"\ufeff{node.read(MANIFEST)}".encode(encoding))
    assert "+    - --bind-address=0.0.0.0" in node.run("plan", *PATCHES).stdout
    node.run("apply", *PATCHES)
    assert node.path(MANIFEST).read_bytes().decode(encoding).startswith("\ufeffapiVersion")


@pytest.mark.parametrize("empty", ["", " null", " {}"])
def test_an_empty_key_that_was_filled_comes_back_as_it_was(sample, empty):
    node = sample("kubeadm-1.34")
    node.replace(MANIFEST, "metadata:\n", f"metadata:\n  annotations:{empty}\n")
    pristine = node.snapshot()
    node.run("apply", *PATCHES)
    node.run("apply", "--scoring", "most-allocated")
    node.run("uninstall")
    assert node.snapshot() == pristine


@pytest.mark.parametrize("target", ["/srv/scheduler.yaml", "../../../srv/scheduler.yaml"])
def test_a_linked_manifest_stays_a_link(sample, target):
    node = sample("kubeadm-1.34")
    original = node.read(MANIFEST)
    node.write("/srv/scheduler.yaml", original)
    node.path(MANIFEST).unlink()
    node.path(MANIFEST).symlink_to(target)
    node.run("apply", *PATCHES)
    assert CONFIG in node.read("/srv/scheduler.yaml")
    node.run("uninstall")
    assert (str(node.path(MANIFEST).readlink()), node.read("/srv/scheduler.yaml")) == (target, original)


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("    - mountPath: /etc/kubernetes/scheduler.conf\n      name", "    - name", "invalid-pod"),
        ("    name: kube-scheduler\n    ports", "    ports", "bad-manifest"),
        ("  hostNetwork: true\n", "  initContainers: [7]\n", "bad-manifest"),
        ("    - --leader-elect=true\n", "    - --v\n    - 2\n", "bad-manifest"),
        ("    volumeMounts:\n", "    volumeMounts: &mounts\n", "uneditable"),
    ],
)
def test_a_manifest_that_cannot_be_edited_safely_is_refused(sample, old, new, code):
    node = sample("kubeadm-1.34")
    node.replace(MANIFEST, old, new)
    if "&mounts" in new:
        node.replace(
            MANIFEST, "  hostNetwork:", "  - {name: b, image: b, volumeMounts: *mounts}\n  hostNetwork:"
        )
    pristine = node.snapshot()
    assert code in node.run("apply", *PATCHES, "--json", status=2).codes
    assert node.snapshot() == pristine
