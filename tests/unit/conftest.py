"""The unit tests run thousands of commands on the same few files, so work that cannot differ is done once."""

import contextlib
import functools
import gc
import os

import pytest
import typer.testing
from ruamel.yaml import YAML

from schedpatch.host import secrets

_mask = functools.lru_cache(maxsize=512)(secrets.mask)
_parse = YAML.parse
_command_of = functools.cache(typer.testing._get_command)


@functools.lru_cache(maxsize=512)
def _events_in(text, scanner):
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = scanner
    return tuple(_parse(yaml, text))


def _parse_once(yaml, text):
    """`YAML.parse`, from memory. A long or invalid text is parsed lazily as usual, for the limits' sake."""
    if len(text) < 20_000:
        with contextlib.suppress(Exception):
            return iter(_events_in(text, yaml.Scanner))
    return _parse(yaml, text)


@pytest.fixture(autouse=True)
def _shortcuts(monkeypatch):
    monkeypatch.setattr(YAML, "parse", _parse_once)
    monkeypatch.setattr(secrets, "mask", _mask)
    monkeypatch.setattr(typer.testing, "_get_command", _command_of)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # The order of syncs has its own test.


def pytest_collection_finish():
    gc.freeze()  # Or every full garbage collection would walk all the modules and tests again.
