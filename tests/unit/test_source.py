"""Rules about the source as a whole."""

import ast
import graphlib
import re
import typing
from pathlib import Path

import grimp

from schedpatch.model import Code

CHECKOUT = Path(__file__).parents[2]
SOURCES = [path for package in ("schedpatch", "distros") for path in (CHECKOUT / package).rglob("*.py")]


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("schedpatch", "distros", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(SOURCES)


def test_every_listed_code_is_used():
    trees = (ast.parse(path.read_text()) for path in SOURCES if path.name != "codes.py")
    used = {node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant)}
    assert set(typing.get_args(Code)) - used == set()


def test_an_advised_command_is_data_so_that_it_can_be_completed():
    """Only help texts, and the comments in files that schedpatch writes, spell one out."""
    spelt = re.compile(r"""["'][^#\n]*\bschedpatch (apply|plan|render|rollback|status|doctor|uninstall)\b""")
    lines = (line for path in SOURCES for line in path.read_text().splitlines())
    assert [line for line in lines if spelt.search(line) and '"# ' not in line] == []
