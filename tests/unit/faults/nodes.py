"""The changes that are put through faults, and what must hold of a node whatever became of them."""

import re
import shutil
from dataclasses import dataclass, field

from schedpatch.config import documents
from schedpatch.config.documents import references
from schedpatch.host.root import Host
from schedpatch.model import Source, errors_in
from schedpatch.store.revisions import Store
from schedpatch.verify import faults

CSI = ("apply", "--extender", "csi")
SCORING = ("apply", "--scoring", "most-allocated")
RKE2_DROP_IN = "/etc/rancher/rke2/config.yaml.d/zz-schedpatch.yaml"
HEAD = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
_TIME = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+")
NODES = {
    "kubeadm": ("kubeadm-1.34", ()),
    "kubespray": ("kubespray", ()),
    "kops": ("kops", ()),
    "rke2": ("rke2", ()),
    "k3s-unit": ("k3s", ("--method", "unit")),
    "k3s-drop-in": ("k3s", ("--method", "drop-in")),
}


@dataclass
class Scene:
    """A node that is about to be changed by `command`."""

    node: object
    command: tuple
    pristine: dict
    before: dict
    seen: list = field(default_factory=list)

    def is_new(self, files):
        """Whether the files differ from all that earlier faults left. If not, the rest would go alike."""
        self.seen.append(without_times(files))
        return self.seen.count(self.seen[-1]) == 1

    def reset(self):
        """Only what differs is written, which is far quicker than a fresh copy."""
        now = self.node.snapshot(state=True)
        for path in sorted(now.keys() - self.before.keys(), reverse=True):
            (shutil.rmtree if now[path] is False else type(self.node.root).unlink)(self.node.path(path))
        for path, entry in sorted(self.before.items()):
            if entry is False:
                self.node.path(path).mkdir(exist_ok=True)
            elif now.get(path) != entry:
                self.node.write(path, entry[1])
                self.node.path(path).chmod(entry[0])


def without_times(files):
    return {path: file and (file[0], _TIME.sub(b"", file[1])) for path, file in files.items()}


def open_node(sample, kind):
    """With schedpatch on its PATH, so that k3s and RKE2 get their pre-start hook."""
    node = sample(NODES[kind][0])
    node.write("/usr/local/bin/schedpatch", "")
    for name in ("one", "two"):
        node.write(f"/etc/extender/{name}.crt", "a certificate")
        extender = "- urlPrefix: https://127.0.0.1:9443\n  filterVerb: filter\n  enableHTTPS: true\n"
        node.write(
            f"/tls-{name}.yaml",
            f"{HEAD}extenders:\n{extender}  tlsConfig:\n    caFile: /etc/extender/{name}.crt\n",
        )
    plugin = "- plugins:\n    score:\n      enabled:\n      - name: NodeResourcesAllocatable\n"
    node.write("/plugin.yaml", f"{HEAD}profiles:\n{plugin}")
    return node


def tls(node, name="one"):
    return ("apply", "-f", f"tls={node.path(f'/tls-{name}.yaml')}")


def image(node):
    return ("apply", "--image", "example.test/scheduler:custom", "-f", node.path("/plugin.yaml"))


def stage(sample, kind, change):
    node = open_node(sample, kind)
    first = (*CSI, *NODES[kind][1])
    other_method = "unit" if kind == "k3s-drop-in" else "drop-in"
    *earlier, command = {
        "first-apply": [first],
        "second-apply": [first, (*SCORING, "--scheduler-arg", "v=4")],
        "uninstall": [first, ("uninstall",)],
        "rollback": [first, SCORING, ("rollback",)],
        "add-mount": [first, tls(node)],
        "drop-mount": [first, tls(node), ("uninstall", "tls")],
        "swap-mount": [first, tls(node), tls(node, "two")],
        "add-image": [first, image(node)],
        "drop-image": [first, image(node), ("rollback",)],
        "move": [first, ("apply", "--method", other_method)],
    }[change]
    pristine = node.snapshot()
    for each in earlier:
        node.run(*each)
    return Scene(node, command, pristine, node.snapshot(state=True))


def store_of(node):
    return Store(Host(node.root, live=False))


def assert_starts(node, pristine):
    """The files describe a scheduler that starts, and hold nothing extra that a program would load."""
    wiring = node.wiring()
    assert not errors_in(faults.in_files(wiring))
    if wiring.node.distro == "rke2" and node.path(RKE2_DROP_IN).exists():
        _assert_regenerated_pod_starts(node, f"{wiring.node.config_dir}/config.yaml")
    for folder in {path.rpartition("/")[0] for path in wiring.node.wiring_files}:
        for file in node.path(folder).glob("[!.]*"):
            ours = (
                file.name in ("zz-schedpatch.yaml", "schedpatch.conf", "schedpatch.sh")
                and file.stat().st_size
            )
            assert ours or file.is_dir() or f"{folder}/{file.name}" in pristine
        assert all(file.suffix == ".schedpatch-tmp" for file in node.path(folder).glob(".*"))


def _assert_regenerated_pod_starts(node, config_path):
    config = Source(config_path, node.read(config_path))
    drop_in = documents.load(Source(RKE2_DROP_IN, node.read(RKE2_DROP_IN)))
    mounted = {mount.partition(":")[0] for mount in drop_in.get("kube-scheduler-extra-mount+", ())}
    assert {path for path in references.files_named(config) if path.startswith("/etc/extender")} <= mounted
    assert "NodeResourcesAllocatable" not in config.text or "kube-scheduler-image" in drop_in
