"""Counts and lists, in words."""

from collections.abc import Sequence


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], total: int | None = None) -> str:
    """Return both names, or the first and how many more there are."""
    total = total or len(names)
    return ", ".join(names) if total <= 2 else f"{names[0]} and {total - 1:,} more"


def some_pods(keys: Sequence[str]) -> str:
    return f"the pod {keys[0]}" if len(keys) == 1 else f"{len(keys):,} pods, such as {keys[0]}"
