"""Print the names that a release's command line and distros import. Run it with that release's Python.

A function is listed with its parameters, and so is a class that they construct. For a module that they
import whole, every public function and class is listed, with any other name that they read from it.
"""

import ast
import importlib
import inspect
from pathlib import Path

import distros
import schedpatch.cli

PACKAGES = ("schedpatch", "distros")


def parameters(function):
    """Without types, and with `...` for any default."""
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def imported_by(tree):
    """The module and name behind each local name. The name is None for a whole module."""
    for statement in ast.walk(tree):
        if isinstance(statement, ast.ImportFrom) and statement.module.startswith(PACKAGES):
            for alias in statement.names:
                module = __import__(statement.module, fromlist=[alias.name])
                value = getattr(module, alias.name)
                origin = (value.__name__, None) if inspect.ismodule(value) else (module.__name__, alias.name)
                yield alias.asname or alias.name, origin


def defined_in(module):
    for name, value in vars(importlib.import_module(module)).items():
        if callable(value) and not name.startswith("_") and getattr(value, "__module__", None) == module:
            yield module, name


def main():
    names, called = set(), set()
    for package in (schedpatch.cli, distros):
        for file in Path(package.__file__).parent.glob("*.py"):
            tree = ast.parse(file.read_text())
            origins = dict(imported_by(tree))
            for module, name in origins.values():
                names.update([(module, name)] if name else defined_in(module))

            def used(node, origins=origins):
                """`name`, `module.name` or `Class.method`."""
                first, _, rest = ast.unparse(node).partition(".")
                if first in origins and (not rest or rest.isidentifier()):
                    return origins[first][0], ".".join(filter(None, (origins[first][1], rest)))
                return None

            names |= {used(node) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
            called |= {used(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for module, name in sorted(names - {None}):
        value = importlib.import_module(module)
        for part in name.split("."):
            value = getattr(value, part)
        is_function = callable(value) and inspect.isroutine(inspect.unwrap(value))
        print(f"{module}:{name}{parameters(value) if is_function or (module, name) in called else ''}")


if __name__ == "__main__":
    main()
