import json

import pytest

from tests.lab.binaries import DEFAULT_VERSION, scheduler_binary
from tests.schedulers.bench import Bench
from tests.support.clusters import saved
from tests.support.samples import schedpatch


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("schedulers"))
    yield bench
    bench.close()


@pytest.fixture
def simulate(tmp_path):
    def simulate(cluster, *options, workload=None, config=None, version=DEFAULT_VERSION, status=0):
        options += (
            "--snapshot",
            saved(tmp_path / "cluster.json", cluster),
            "--scheduler",
            scheduler_binary(version),
        )
        options += ("--workload", saved(tmp_path / "workload.json", workload)) if workload else ()
        options += ("-f", "-") if config else ()
        return schedpatch("simulate", *options, "--json", stdin=json.dumps(config), status=status).json

    return simulate
