import os
import stat

import pytest

from schedpatch.host import atomic


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_replaced_file_keeps_its_mode_and_a_new_one_is_private(tmp_path):
    file = tmp_path / "file"
    atomic.write(file, b"one")
    assert mode_of(file) == 0o600
    file.chmod(0o440)
    atomic.write(file, b"two")
    assert (mode_of(file), file.read_bytes(), list(tmp_path.iterdir())) == (0o440, b"two", [file])


def test_a_write_that_is_called_off_leaves_no_trace(tmp_path):
    def object_to_it():
        raise LookupError

    file = tmp_path / "file"
    file.write_bytes(b"theirs")
    with pytest.raises(LookupError):
        atomic.write(file, b"ours", last_check=object_to_it)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (b"theirs", [file])


def test_a_link_at_the_staging_path_is_not_followed(tmp_path):
    file, other = tmp_path / "file", tmp_path / "other"
    other.write_bytes(b"theirs")
    atomic.staging_path(file).symlink_to(other)
    atomic.write(file, b"ours")
    assert (file.read_bytes(), other.read_bytes()) == (b"ours", b"theirs")


def test_folders_get_their_modes_whatever_the_umask(tmp_path):
    previous = os.umask(0o077)
    try:
        atomic.make_folders(tmp_path / "outer" / "inner", 0o750)
    finally:
        os.umask(previous)
    assert (mode_of(tmp_path / "outer"), mode_of(tmp_path / "outer" / "inner")) == (0o755, 0o750)
