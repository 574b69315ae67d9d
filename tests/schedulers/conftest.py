import pytest

from tests.schedulers.bench import Bench


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("schedulers"))
    yield bench
    bench.close()
