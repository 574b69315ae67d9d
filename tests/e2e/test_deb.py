"""The deb, installed on a node with no network, and its unit under real systemd."""

import json
import subprocess
import sys
from importlib.metadata import distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from schedpatch import __version__
from tests.lab import SCHEDULER_MANIFEST, LabNode, wait_until
from tests.lab.binaries import helm_binary, python_binary
from tests.lab.sandbox import CHECKOUT
from tests.lab.standins.k3s import UNIT_PATH, become_k3s
from tests.support import resources
from tests.support.live import extender_is_called, schedpatch

PACKAGE = "/root/schedpatch.deb"
INPUT = "/etc/schedpatch/patches.conf"
PATIENCE = 240
DIST = CHECKOUT / "packaging/dist.py"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """In a folder with the rest of a release."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run(
        [sys.executable, DIST, f"--output={folder}", "--image=registry.test/schedpatch"], check=True
    )
    return next(folder.glob("*.deb"))


@pytest.fixture(scope="module")
def booted(package):
    with LabNode() as node:
        node.put(package, PACKAGE)
        node.start_extender()
        yield node


@pytest.fixture
def node(booted):
    """With the package installed. pytest shows the agent's log only for a test that failed."""
    if not booted.exists("/usr/bin/schedpatch"):
        booted.run(["dpkg", "--install", PACKAGE])
    yield booted
    print(agent_log(booted))


def agent_log(node):
    return node.run("journalctl --unit=schedpatch --output=cat").stdout


def give_agent(node, options):
    """Returns its proofs, once the agent has made the change and verified it."""

    def verified_changes():
        return [line for line in agent_log(node).splitlines() if '"verified": true' in line]

    before = len(verified_changes())
    node.write(INPUT, options)
    node.run("systemctl enable --now schedpatch")
    [kept] = wait_until(lambda: verified_changes()[before:], "the agent's change", PATIENCE, interval=1)
    return set(json.loads(kept)["proofs"])


def test_it_installs_a_compiled_command_with_completions_and_starts_nothing(node):
    assert schedpatch(node, "--version").stdout == f"schedpatch {__version__}\n"
    assert node.run("find /usr/lib/schedpatch/common/schedpatch -name 'reconciler.*.pyc'").stdout
    assert node.run("systemctl is-active schedpatch", check=False).stdout == "inactive\n"

    press_tab = (
        ". /usr/share/bash-completion/completions/schedpatch; COMP_WORDS=(schedpatch roll); COMP_CWORD=1; "
        '_schedpatch_completion schedpatch; echo "${COMPREPLY[@]}"'
    )
    assert node.run(["bash", "-c", press_tab]).stdout == "rollback\n"
    assert "complete_zsh" in node.read("/usr/share/zsh/vendor-completions/_schedpatch")
    assert "complete_fish" in node.read("/usr/share/fish/vendor_completions.d/schedpatch.fish")


def test_systemd_has_no_complaint_about_the_unit(node):
    verdict = node.run("systemd-analyze verify schedpatch.service")
    assert verdict.stdout + verdict.stderr == ""


def test_the_unit_patches_a_kubeadm_node_and_removing_the_package_leaves_it_patched(node):
    original = node.read_bytes(SCHEDULER_MANIFEST)
    assert {"rehearsal", "canary"} <= give_agent(node, "--extender csi\n")
    assert extender_is_called(node)
    # The sandbox lets the scheduler's binary judge the config, though a busy machine may not.
    assert all("did not finish" in line for line in agent_log(node).splitlines() if "not-judged" in line)
    patched, scheduler = node.read_bytes(SCHEDULER_MANIFEST), node.scheduler_pid()

    agent = node.run("systemctl show --property=MainPID --value schedpatch").stdout
    node.run(["dpkg", "--install", PACKAGE])
    assert node.run("systemctl show --property=MainPID --value schedpatch").stdout not in (agent, "0\n")

    node.run("dpkg --purge schedpatch")
    assert node.run("systemctl is-active schedpatch", check=False).stdout == "inactive\n"
    assert (
        node.run("find /etc/systemd /usr/lib -maxdepth 3 -name 'schedpatch*' ! -name '*-repair.*'").stdout
        == ""
    )
    assert (node.read_bytes(SCHEDULER_MANIFEST), node.scheduler_pid()) == (patched, scheduler)
    assert extender_is_called(node)

    node.run(["dpkg", "--install", PACKAGE])
    schedpatch(node, "uninstall")
    assert node.read_bytes(SCHEDULER_MANIFEST) == original


def test_the_unit_notices_a_crd_that_is_installed_after_it_started(node):
    original, before = node.read_bytes(SCHEDULER_MANIFEST), agent_log(node).count("in sync")
    node.write(INPUT, "")
    node.run("systemctl start schedpatch")
    wait_until(lambda: agent_log(node).count("in sync") > before, "the agent to rest", PATIENCE)

    resources.install_crd(node)
    resources.apply(node, late={"extender": {"preset": "csi"}})
    resources.wait(node, "late", timeout=100)  # Less than the agent's own slow look would take.
    assert extender_is_called(node)

    earlier = len(resources.events(node, "SchedulerUnpatched"))
    node.kubectl("delete", "schedulerpatch", "late")
    wait_until(lambda: resources.events(node, "SchedulerUnpatched")[earlier:], "its removal", PATIENCE, 1)
    assert node.read_bytes(SCHEDULER_MANIFEST) == original


def test_the_unit_patches_a_k3s_node_which_still_starts_without_the_package(node):
    """Last on this node, which stays k3s."""
    node.run("systemctl stop schedpatch && rm -rf /var/lib/schedpatch")
    become_k3s(node)
    assert "canary" in give_agent(node, "--extender csi\n")
    assert "schedpatch/config.yaml" in node.read(UNIT_PATH)
    assert "/usr/bin/schedpatch prestart" in node.run("systemctl cat k3s").stdout
    assert "no timer would have undone" not in agent_log(node)

    node.run("dpkg --remove schedpatch && systemctl restart k3s")
    node.kubectl("get", "--raw=/readyz")
    assert extender_is_called(node)


@pytest.fixture(scope="module")
def unpacked(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    subprocess.run(["dpkg-deb", "--extract", package, folder], check=True)
    return folder


@pytest.mark.parametrize("python", ["3.10", "3.11", "3.12", "3.13", "3.14"])
def test_each_python_gets_all_that_it_needs_at_the_pinned_versions(unpacked, python):
    """pip reads markers for the Python that runs it, which is not the one that a bundle is for."""
    folders = [str(unpacked / "usr/lib/schedpatch" / name) for name in (f"python{python}", "common")]
    bundled = {canonicalize_name(each.name): each for each in distributions(path=folders)}

    def applying(lines, extra=""):
        environment = {"python_version": python, "python_full_version": f"{python}.0", "extra": extra}
        requirements = (Requirement(line) for line in lines if not line.startswith("#"))
        return [each for each in requirements if not each.marker or each.marker.evaluate(environment)]

    pins = applying((CHECKOUT / "constraints.txt").read_text().splitlines())
    pinned = {canonicalize_name(pin.name): str(pin.specifier) for pin in pins}
    pinned["schedpatch"] = f"=={__version__}"
    needed, seen = [Requirement("schedpatch")], set()
    for requirement in needed:
        name = canonicalize_name(requirement.name)
        assert bundled[name].version in requirement.specifier
        assert f"=={bundled[name].version}" == pinned[name], name
        for extra in {"", *requirement.extras}:
            if (name, extra) not in seen:
                seen.add((name, extra))
                needed += applying(bundled[name].requires or [], extra)
    assert ("ruamel-yaml", "") in seen


def test_it_installs_beside_those_pythons_and_no_others(package):
    depends = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    assert depends.startswith("python3 (>= 3.10), python3 (<< 3.15),")


@pytest.mark.parametrize("python", ["3.10", "3.14"])
def test_the_launcher_patches_a_node_on_the_oldest_and_the_newest_python(unpacked, sample, python):
    launcher = (unpacked / "usr/bin/schedpatch").read_text().replace("/usr/lib", f"{unpacked}/usr/lib")
    # An offline run does not load these, nor their libraries.
    live = "schedpatch.agent.loop, schedpatch.cluster.api, schedpatch.wiring.staticpod.cri"
    program = launcher.replace("\nmain()", f"\nimport {live}\nmain()")
    scratch = sample("kubeadm-1.34")
    apply = ["apply", "--root", scratch.root, "--offline", "--extender", "csi"]
    subprocess.run([python_binary(python), "-IS", "-c", program, *apply], check=True)
    assert "schedpatch/config.yaml" in scratch.read(SCHEDULER_MANIFEST)


def test_a_release_has_one_version_one_image_and_checksums(package):
    folder = package.parent
    checked = subprocess.check_output(["sha256sum", "--check", "SHA256SUMS"], cwd=folder, text=True)
    names = [line.removesuffix(": OK") for line in checked.splitlines()]
    assert sorted([*names, "SHA256SUMS"]) == sorted(each.name for each in folder.iterdir())
    assert all(__version__ in name for name in names)
    assert {name.rpartition(".")[2] for name in names} >= {"whl", "deb", "tgz", "yaml"}

    chart = subprocess.check_output([helm_binary(4), "template", *folder.glob("*.tgz")], text=True)
    for text in (chart, *(each.read_text() for each in folder.glob("*.yaml"))):
        assert f'image: "registry.test/schedpatch:{__version__}"' in text
    mistagged = subprocess.run([sys.executable, DIST, "--tag=v0.0.1"], capture_output=True, text=True)
    assert mistagged.returncode and "v0.0.1" in mistagged.stderr
