"""What the released command line and distros imported still imports, and takes the same calls."""

import functools
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import distros
import schedpatch
from tests.support.samples import FIXTURES, NODES

CHECKOUT = Path(__file__).parents[3]
RELEASED = FIXTURES / "released" / "632ee57"
NAMES = re.findall(r"^(.+):([\w.]+)(.*)$", (RELEASED / "names.txt").read_text(), re.MULTILINE)
PROGRAM = Path(__file__).with_name("program.py")
# The constructor takes the old keyword too, as the program shows, but its signature has only the new one.
RENAMED_KEYWORDS = {"Distro": {"survey": "detect"}}


def python(*arguments, warnings):
    command = [sys.executable, "-W", f"{warnings}::DeprecationWarning", *map(str, arguments)]
    run = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stderr
    return run


def each_name(rows):
    return pytest.mark.parametrize(("module", "name", "call"), rows, ids=[f"{m}:{n}" for m, n, _ in rows])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@each_name(NAMES)
def test_a_name_imports_and_warns_its_caller_only_if_it_has_moved(module, name, call):
    module, name = importlib.import_module(module), name.partition(".")[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        getattr(module, name)
    expected = [] if name in vars(module) else [(DeprecationWarning, __file__)]
    assert [(each.category, each.filename) for each in caught] == expected
    assert all(str(each.message).startswith(f"{module.__name__}:{name} is now ") for each in caught)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@each_name([row for row in NAMES if row[2]])
def test_a_function_takes_its_released_calls(module, name, call):
    now = inspect.signature(functools.reduce(getattr, name.split("."), importlib.import_module(module)))
    then = inspect.signature(eval(f"lambda {call[1:-1]}: None")).parameters.values()
    renamed = RENAMED_KEYWORDS.get(name, {})
    named = {renamed.get(each.name, each.name): each for each in then if "*" not in str(each)}

    now.bind(**{key: key for key, each in named.items() if each.default is each.empty})
    now.bind(**{key: key for key in named})
    positions = [key for key, each in named.items() if each.kind is each.POSITIONAL_OR_KEYWORD]
    assert now.bind_partial(*positions).arguments == {key: key for key in positions}
    kinds = {each.kind for each in now.parameters.values()}
    assert {each.kind for each in then if "*" in str(each)} <= kinds


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_never_existed_is_still_an_error():
    for module in ("schedpatch.operations.road", "schedpatch.cli.options"):
        assert not hasattr(importlib.import_module(module), "nothing")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("schedpatch.operations.nothing")


@pytest.mark.parametrize(
    "first",
    [
        "distros",
        "distros.rke2",
        "schedpatch.cli.app",
        "schedpatch.wiring.service.supervisor",
        "schedpatch.operations.road",
    ],
)
def test_every_name_imports_whichever_module_comes_first(first):
    imports = (f"from {module} import {name.partition('.')[0]}" for module, name, _ in NAMES)
    stderr = python("-c", "\n".join([f"import {first}", *imports]), warnings="always").stderr
    assert set(re.findall(r"^(.*):\d+: DeprecationWarning", stderr, re.MULTILINE)) == {"<string>"}
    assert "schedpatch.operations.road is now " in stderr


def test_the_product_imports_no_moved_name():
    packages = (pkgutil.walk_packages(each.__path__, f"{each.__name__}.") for each in (schedpatch, distros))
    modules = [module.name for package in packages for module in package]
    assert "schedpatch.agent.loop" in modules
    assert python("-c", f"import {', '.join(modules)}", warnings="error").stderr == ""


def test_a_program_written_for_the_release_sees_what_it_saw_there(tmp_path):
    run = python("-m", "tests.unit.released.program", NODES, tmp_path, warnings="always")
    assert run.stdout == (RELEASED / "program.txt").read_text()

    warned = re.findall(r"^(.*):\d+: DeprecationWarning: (\S+)", run.stderr, re.MULTILINE)
    assert {file for file, _ in warned} == {str(PROGRAM)}
    assert {name for _, name in warned} >= {
        "schedpatch.operations.road",
        "schedpatch.operations.road:travel",
        "schedpatch.model:Node.own_flags",
        "schedpatch.wiring.protocol:Distro.survey",
    }
