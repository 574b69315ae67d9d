import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No test is timed: in CI these share the CPU with lab nodes.
settings.register_profile("untimed", deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("untimed")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture
def sample(tmp_path):
    """`sample("kubeadm-1.34")` is a fresh scratch copy of that node."""
    from tests.support.samples import SampleNode

    return lambda name: SampleNode(name, Path(tempfile.mkdtemp(dir=tmp_path)))
