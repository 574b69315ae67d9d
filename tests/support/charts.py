"""The chart on lab nodes: this checkout's, and those of earlier releases."""

import runpy
import tempfile
from pathlib import Path

from schedpatch import __version__
from tests.lab import install
from tests.lab.sandbox import CHECKOUT

ARCHIVE, IMAGE = "/root/schedpatch.tgz", f"localhost/schedpatch:{__version__}"
RELEASES = {"0.1.0": "632ee57", "0.2.0": "5876413"}


def put_archive(node):
    """The chart as `make dist` packs it."""
    with tempfile.TemporaryDirectory() as folder:
        node.put(runpy.run_path(str(CHECKOUT / "packaging/dist.py"))["write_chart"](Path(folder)), ARCHIVE)


def load_release(node, version):
    """Load a release's image, and return the path of its chart on the node."""
    folder = CHECKOUT / "tests/fixtures/released" / RELEASES[version]
    wheel, pins = folder / f"schedpatch-{version}-py3-none-any.whl", folder / "constraints.txt"
    install.install_schedpatch(node, wheel, pins)
    install.load_schedpatch_image(node, f"localhost/schedpatch:{version}")
    node.put(folder / f"schedpatch-{version}.tgz", chart := f"/root/schedpatch-{version}.tgz")
    return chart
