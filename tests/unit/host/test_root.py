"""A node's paths resolve inside its root, as they would after a chroot."""

from pathlib import Path

import pytest

from schedpatch.host import Host
from schedpatch.model import Refused

LINKS = {"absolute": "/srv/deep", "relative": "../srv/deep/", "far": "../../../../srv", "loop": "loop"}


@pytest.fixture
def host(tmp_path):
    (tmp_path / "srv/deep").mkdir(parents=True)
    (tmp_path / "etc").mkdir()
    for name, target in LINKS.items():
        (tmp_path / "etc" / name).symlink_to(target)
    return Host(tmp_path, live=False)


@pytest.mark.parametrize(
    ("written", "resolved"),
    [
        ("/", ""),
        ("//etc/./missing/", "etc/missing"),
        ("etc", "etc"),
        ("/../../etc", "etc"),
        ("/etc/absolute/file", "srv/deep/file"),
        ("/etc/relative/file", "srv/deep/file"),
        ("/etc/absolute/../file", "srv/file"),
        ("/etc/far/file", "srv/file"),
    ],
)
def test_a_path_never_leaves_the_root(host, written, resolved):
    assert host.path(written) == host.root / resolved


def test_the_machines_own_root_is_a_folder_too():
    host = Host(Path("/"), live=False)
    assert (host.path("/.."), host.is_dir("/")) == (Path("/"), True)


def test_a_loop_is_refused(host):
    with pytest.raises(Refused, match="symlink loop"):
        host.exists("/etc/loop")
