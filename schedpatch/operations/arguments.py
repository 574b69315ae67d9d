"""Checking the arguments that a program passes to the Python API against their annotations."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from types import UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

from schedpatch.config.documents import choose_from
from schedpatch.model import refusal

P = ParamSpec("P")
R = TypeVar("R")


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Raise `Refused` for an unknown, missing or mistyped argument. A keyword that is None is left out."""
    where = function.__qualname__.removesuffix(".__init__")

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> R:
        signature, hints = inspect.signature(function), get_type_hints(function)
        del hints["return"]
        for options in get_args(hints.pop("options", None)):
            hints |= get_type_hints(options)
        if names := inspect.getfullargspec(inspect.unwrap(function)).varargs:
            for value in args:
                _check(where, names, value, hints[names])
            del hints[names]
        if unknown := min(keywords.keys() - hints.keys(), default=None):
            remedy = choose_from(unknown, hints)
            raise refusal("bad-option", f"takes no {unknown}", where=where, remedy=remedy)
        given = {name: _as_tuple(value) for name, value in keywords.items() if value is not None}
        try:
            bound = signature.bind(*args, **given).arguments | given
        except TypeError as error:
            remedy = f"It takes {', '.join(hints)}."
            raise refusal("bad-option", str(error), where=where, remedy=remedy) from None
        for name in bound.keys() & hints.keys():
            _check(where, name, bound[name], hints[name])
        return function(*args, **given)

    return call


def _check(where: str, name: str, value: object, hint: object) -> None:
    if not _is_a(value, hint):
        types = re.sub(r"\w+\.", "", inspect.formatannotation(hint))
        remedy = f"Give {types}."
        remedy += " Text cannot hold a NUL." if "\\x00" in repr(value) else ""
        message = f"{name} cannot be this {type(value).__name__}"
        raise refusal("bad-value", message, where=where, remedy=remedy)


def _as_tuple(value: Any) -> Any:
    """Turn any collection into a tuple, since a generator could be read only once."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return tuple(value) if is_collection else value


def _is_a(value: Any, hint: Any) -> bool:
    kind, parts = get_origin(hint) or hint, get_args(hint)
    if kind in (Union, UnionType):
        return any(_is_a(value, each) for each in parts)
    if kind is Iterable:
        return isinstance(value, tuple) and all(_is_a(each, parts[0]) for each in value)
    if kind is Mapping:
        return isinstance(value, Mapping) and all(all(map(_is_a, pair, parts)) for pair in value.items())
    if kind is os.PathLike:
        return isinstance(value, os.PathLike) and _is_a(os.fspath(value), str)
    if kind is str:
        return isinstance(value, str) and "\0" not in value
    if kind in (int, float):
        return isinstance(value, (int, kind)) and not isinstance(value, bool)
    return isinstance(value, kind)
