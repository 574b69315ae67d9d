"""What `apply` writes on each sample node, started by the nearest real scheduler of that API version."""

import pytest

import distros
from schedpatch.config import documents
from schedpatch.host.root import Host
from schedpatch.model import KubeVersion, Source
from schedpatch.operations.session import Session
from tests.lab.binaries import SCHEDULER_VERSIONS
from tests.support.samples import NODES, schedpatch

REFUSED = ("k3s-agent", "k3s-etcd-only", "openshift")
PATCHABLE = sorted(path.name for path in NODES.iterdir() if path.is_dir() and path.name not in REFUSED)
# These name the node's credentials and ports. The bench brings its own.
BENCHS_OWN = ("kubeconfig", "tls-", "cert-dir", "secure-port", "bind-address")


def real_scheduler_for(version):
    """The same minor if there is a binary of it, and otherwise the next."""
    return next(each for each in SCHEDULER_VERSIONS if KubeVersion.parse(each).minor >= version.minor)


@pytest.mark.parametrize("name", PATCHABLE)
def test_the_real_scheduler_starts_with_the_nodes_config_and_flags(bench, sample, name):
    node = sample(name)
    node.run("apply", "--extender", "csi", "--scoring", "most-allocated")
    version = KubeVersion.parse(node.options[-1]) if node.options else None
    session = Session(Host(node.root, live=False), distros.ALL, version=version)
    state = session.store.state()
    found = session.detect(state).node

    def on_bench(text):
        kubeconfigs = (line.split()[-1] for line in text.splitlines() if " kubeconfig: " in line)
        for kubeconfig in kubeconfigs:
            assert node.path(kubeconfig).is_file()
            text = text.replace(kubeconfig, str(bench.kubeconfig))
        return text.replace(found.config_dir, str(bench.directory))

    files = {path.name: on_bench(path.read_text()) for path in node.path(found.config_dir).iterdir()}
    flags = {k: on_bench(v) for k, v in found.flags.items() if not any(own in k for own in BENCHS_OWN)}
    run = bench.run(real_scheduler_for(found.version), files, {"kubeconfig": str(bench.kubeconfig)} | flags)
    assert found.wired
    assert run.started, run.log


@pytest.mark.parametrize("version", ["1.23.6", "1.25.3", "1.34.3"])
def test_the_real_scheduler_starts_with_openshifts_secondary_config(bench, version):
    patches = ("--extender", "csi=http://10.0.0.9:8889", "--scoring", "most-allocated")
    objects = schedpatch("render", *patches, "--format", "openshift", "--kube-version", version).stdout
    config = documents.load(Source("", objects))["data"]["config.yaml"]
    # In its pod it would use the service account.
    config += f"clientConnection:\n  kubeconfig: {bench.kubeconfig}\n"
    run = bench.run(version, {"config.yaml": config}, {"config": str(bench.directory / "config.yaml")})
    assert run.started, run.log
