"""Real filesystem faults. These need root but no node: each is a scratch root on a small private tmpfs."""

import ctypes
import errno
import os
import shutil
import subprocess
import traceback

import pytest

from tests.support.samples import CONFIG, MANIFEST, STATE

CSI = ("apply", "--extender", "csi")
CLONE_NEWNS = 0x20000
PAGE = 4096


def run(*argv):
    subprocess.run(argv, check=True)


def mount_tmpfs(folder):
    """Keeping what the folder holds."""
    folder.mkdir(parents=True, exist_ok=True)
    aside = folder.rename(folder.with_name(".aside"))
    folder.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1m,mode=755", "scratch", folder)
    shutil.copytree(aside, folder, dirs_exist_ok=True)
    shutil.rmtree(aside)


def fill(folder, *, leaving=0):
    filler = folder / ".filler"
    with filler.open("wb", buffering=0) as file, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        while True:
            file.write(bytes(PAGE))
    os.truncate(filler, filler.stat().st_size - leaving * PAGE)
    return filler


def in_private_mounts(test):
    """Run in a child with a mount namespace of its own, so that no mount or flag outlives the test."""

    def isolated(sample):
        node = sample("kubeadm-1.34")
        if (child := os.fork()) == 0:
            try:
                assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0, "these tests need root"
                run("mount", "--make-rprivate", "/")
                mount_tmpfs(node.path("/etc"))
                mount_tmpfs(node.path("/var"))
                test(node)
                os._exit(0)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0, "see the captured standard error"

    return isolated


def advice(result):
    return " ".join(finding["remedy"] for finding in result.json["findings"])


def statuses_as_space_is_freed(node, folder, command):
    """Each failure on the way must leave the node as it was."""
    before, statuses = node.snapshot(), []
    while 0 not in statuses:
        filler = fill(node.path(folder), leaving=len(statuses))
        result = node.run(*command, "--json", status=None)
        filler.unlink()
        statuses.append(result.status)
        assert result.status == 0 or (advice(result) and "No space left" in result.json["error"])
        assert result.status not in (2, 3) or node.snapshot() == before
    return set(statuses)


@in_private_mounts
def test_a_full_disk_under_the_manifest(node):
    pristine = node.snapshot()
    assert statuses_as_space_is_freed(node, "/etc", CSI) == {0, 3}
    assert statuses_as_space_is_freed(node, "/etc", ("apply", "--scoring", "most-allocated")) == {0, 3}
    assert statuses_as_space_is_freed(node, "/etc", ("uninstall",)) == {0, 3}
    assert node.snapshot() == pristine


@in_private_mounts
def test_a_full_disk_under_the_state(node):
    pristine = node.snapshot()
    assert statuses_as_space_is_freed(node, "/var", CSI) == {0, 2, 3}
    assert statuses_as_space_is_freed(node, "/var", ("uninstall",)) == {0}
    node.run("apply")  # It gathers what was recorded elsewhere.
    assert node.snapshot() == pristine


@in_private_mounts
def test_going_back_with_the_state_folder_read_only(node):
    stock = node.read(MANIFEST)
    node.run(*CSI)
    node.run("apply", "--scoring", "most-allocated")
    run("mount", "-o", "remount,ro", node.path("/var"))
    assert node.run("rollback", "--json").json["patches"] == ["csi"]
    node.run("uninstall")
    assert not node.path("/run").exists(), "a reboot would lose the record"
    assert node.read(MANIFEST) == stock and not node.run("status", "--json").json["installed"]


@in_private_mounts
def test_read_only_mounts(node):
    pristine = node.snapshot()
    for folder in ("/etc", "/var"):
        run("mount", "-o", "remount,ro", node.path(folder))
        assert "writable" in advice(node.run(*CSI, "--json", status=2))
        node.run("status")
        assert node.snapshot() == pristine
        assert not node.path(STATE).exists()
        run("mount", "-o", "remount,rw", node.path(folder))


@in_private_mounts
def test_an_immutable_manifest(node):
    pristine = node.snapshot()
    run("chattr", "+i", node.path(MANIFEST))
    assert "lsattr" in advice(node.run(*CSI, "--json", status=2))
    assert node.snapshot() == pristine


@in_private_mounts
def test_a_manifest_that_is_a_mount_point(node):
    pristine = node.snapshot()
    run("mount", "--bind", node.path(MANIFEST), node.path(MANIFEST))
    assert MANIFEST in node.run(*CSI, "--json", status=3).json["error"]
    assert node.snapshot() == pristine


@in_private_mounts
def test_owner_mode_and_extended_attributes_are_kept(node):
    def attributes():
        found = manifest.stat()
        extended = {name: os.getxattr(manifest, name) for name in os.listxattr(manifest)}
        return found.st_uid, found.st_gid, found.st_mode, extended

    manifest = node.path(MANIFEST)
    os.chown(manifest, 1234, 5678)
    manifest.chmod(0o440)
    os.setxattr(manifest, "security.selinux", b"system_u:object_r:kubernetes_file_t:s0\0")
    os.setxattr(manifest, "trusted.note", b"theirs")
    before = attributes()
    node.run(*CSI)
    assert CONFIG in node.read(MANIFEST)
    assert attributes() == before
    node.run("uninstall")
    assert attributes() == before
