"""schedpatch installed as a user would, and run away from the checkout."""

import subprocess
import sys

import pytest

from tests.lab.sandbox import CHECKOUT
from tests.support.samples import CONFIG, MANIFEST

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", f"--wheel-dir={folder}", CHECKOUT], check=True)
    return next(folder.glob("schedpatch-*.whl"))


def git_url(folder):
    """Only what is committed, so a file that git ignores or was never given is missed."""
    return f"git+{CHECKOUT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_patches_a_sample_node(source, sample, tmp_path):
    venv, node = tmp_path / "venv", sample("kubeadm-1.34")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    install = [*PIP, f"--python={venv}/bin/python", "install", "--no-compile", source(tmp_path)]
    subprocess.run(install, check=True, cwd=tmp_path)

    def run(program, *arguments):
        subprocess.run([venv / "bin" / program, *arguments], check=True, cwd=tmp_path, env={})

    original = node.snapshot()
    run("schedpatch", "apply", "--root", node.root, "--offline", "--extender", "csi")
    assert f"--config={CONFIG}" in node.read(MANIFEST)
    assert "http://127.0.0.1:8889" in node.read(CONFIG)
    run("schedpatch", "uninstall", "--root", node.root, "--offline")
    assert node.snapshot() == original
    run("kubectl-schedpatch", "presets")
    # An offline run never loads these, so it would not miss a library of theirs.
    run("python", "-c", "import schedpatch.agent.loop, schedpatch.cluster.api, schedpatch.cluster.kubeconfig")
