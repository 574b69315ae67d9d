import threading
from pathlib import Path

import pytest

from schedpatch.host.watch import watching


@pytest.mark.parametrize(
    "change",
    [Path.touch, Path.unlink, lambda file: file.chmod(0o600), lambda file: file.write_text("new")],
    ids=["touch", "unlink", "chmod", "write"],
)
def test_every_kind_of_change_is_told(tmp_path, change):
    (file := tmp_path / "file").write_text("old")
    told = threading.Event()
    with watching([tmp_path], lambda event: told.set()):
        change(file)
        assert told.wait(30)
