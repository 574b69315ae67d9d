"""The real sandbox, with the shell in a scheduler's place."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from schedpatch.host import sandbox
from schedpatch.host.processes import Instance
from schedpatch.host.sandbox import Sandbox
from tests.lab.errors import wait_until

SHELL = "/bin/sh"
PARENT = """
import time
from schedpatch.host.sandbox import Sandbox
with Sandbox() as box:
    print(box.start("/bin/sh", ["-c", "exec sleep 60"]).pid, flush=True)
    time.sleep(60)
"""


def run(script, timeout=30):
    with Sandbox() as box:
        return box.run(SHELL, ["-c", script], timeout)


def test_it_has_only_the_environment_and_the_files_that_it_is_given(monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", "secret")
    with (tmp_path / "ours").open("w") as ours, Sandbox() as box:
        os.set_inheritable(ours.fileno(), True)
        script = f"cat {box.file(b'given')}; echo; pwd; cat /proc/$$/environ; readlink /proc/$$/fd/*"

        box.start(SHELL, ["-c", script], {"ONLY": "this"}).wait(30)

        given, folder, rest = box.output().split("\n", 2)
    environment, files = rest.rsplit("\0", 1)
    assert (given, folder, environment) == ("given", "/", "ONLY=this")
    assert {each for each in files.splitlines() if not each.startswith("/memfd:")} == {
        "/dev/null",
        str(Path(SHELL).resolve()),
    }


def test_it_is_never_root_and_can_gain_nothing():
    lines = run("cat /proc/self/status").output.splitlines()
    status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}

    assert status["Uid"] == [str(os.geteuid() or sandbox.USER)] * 4
    assert status["NoNewPrivs"] == ["1"] and int(status["CapEff"][0], 16) == 0
    if os.geteuid() == 0:
        assert status["Gid"] == [str(sandbox.USER)] * 4 and status["Groups"] == []


def test_a_binary_is_run_from_a_folder_that_only_the_caller_may_enter(tmp_path):
    tmp_path.chmod(0o700)
    binary = tmp_path / "kube-scheduler"
    binary.write_text("#!/bin/sh\necho Kubernetes v1.31.4\n")
    binary.chmod(0o755)

    assert str(sandbox.version_of(str(binary))) == "1.31.4"


@pytest.mark.parametrize(("mebibytes", "fits"), [(4, False), (256, True)])
def test_its_memory_is_bounded(mebibytes, fits):
    double_to_8_mib = "x=12345678; for i in $(seq 20); do x=$x$x; done"
    with Sandbox() as box:
        process = box.start(SHELL, ["-c", double_to_8_mib], memory_bytes=mebibytes * 2**20)

        assert (process.wait(30) == 0) == fits


def test_its_output_is_bounded_and_the_end_is_kept(monkeypatch):
    monkeypatch.setattr(sandbox, "OUTPUT_BYTES", 2**20)

    assert run("exec head -c 2000000 /dev/zero").status == -signal.SIGXFSZ
    output = run("head -c 500000 /dev/zero; echo last >&2").output
    assert len(output) == sandbox.KEPT_OUTPUT_BYTES and output.endswith("last\n")


def test_one_that_overstays_is_ended_and_nothing_is_left_open():
    me = psutil.Process()
    children, descriptors = me.children(), me.num_fds()

    result = run("exec sleep 60", timeout=0.05)

    assert (result.status, result.last_error_line) == (None, "it did not finish in 0.05 s")
    assert me.children() == children and me.num_fds() <= descriptors


def test_it_dies_with_a_parent_that_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        pid = int(parent.stdout.readline())
        child = wait_until(lambda: Instance.of(pid), "the child", timeout=20, interval=0.01)
        assert child.alive()

        parent.kill()

    wait_until(lambda: not child.alive(), "the child's end", timeout=20, interval=0.01)


def test_one_that_cannot_be_started_says_why(tmp_path):
    with Sandbox() as box:
        result = box.run(str(tmp_path / "gone"), [], 1)

    assert result.status is None and "(No such file or directory)" in result.last_error_line
