"""These tests run many hundreds of commands on the same few files, so pure work is done once."""

import pickle

import pytest

from schedpatch.config import documents
from schedpatch.config.documents import references
from schedpatch.operations.change import planning
from schedpatch.verify import in_force

pytest.register_assert_rewrite("tests.unit.faults.nodes")


def remembered(function):
    results = {}

    def recall(*args):
        if (key := repr(args)) not in results:
            results[key] = pickle.dumps(function(*args))
        return pickle.loads(results[key])

    return recall


SHORTCUTS = [
    (documents, "dump", remembered(documents.dump)),
    (references, "read_leniently", remembered(references.read_leniently)),
    (planning, "compose", remembered(planning.compose)),
    (in_force, "compose", remembered(in_force.compose)),
]


@pytest.fixture(autouse=True)
def _quick_commands(monkeypatch):
    for shortcut in SHORTCUTS:
        monkeypatch.setattr(*shortcut)
