"""Printing tables and bars to fit the terminal; in plain ASCII when piped."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rich.console import Console, RenderableType
from rich.text import Text

from schedpatch.cli import output

PIPED_WIDTH, MAX_WIDTH, MIN_WIDTH = 100, 132, 60


@dataclass(frozen=True)
class Canvas:
    width: int
    full: str
    empty: str

    def bar(self, share: float, cells: int, label: str, colour: str) -> Text:
        filled = min(cells, max(round(share * cells), share > 0))
        rest = self.empty * (cells - filled)
        return Text.assemble(
            (self.full * filled, colour), (rest, "bright_black"), (f" {label:>4}", "" if share else "dim")
        )


def draw(parts: Callable[[Canvas], Iterable[RenderableType]]) -> None:
    terminal = Console()
    is_unicode = sys.stdout.isatty() and terminal.encoding.startswith("utf")
    width = max(MIN_WIDTH, min(terminal.width, MAX_WIDTH)) if sys.stdout.isatty() else PIPED_WIDTH
    canvas = Canvas(width, "■", "·") if is_unicode else Canvas(width, "#", ".")
    console = Console(width=width, highlight=False, markup=False, emoji=False)
    with console.capture() as captured:
        for part in parts(canvas):
            console.print(part)
    output.write("\n".join(line.rstrip() for line in captured.get().splitlines()))


def short_names(nodes: Iterable[str]) -> dict[str, str]:
    """Return the nodes' names without their domains, unless those are needed to tell them apart."""
    short = {name: name.partition(".")[0] for name in nodes}
    are_distinct = len(set(short.values())) == len(short) and not any(map(str.isdigit, short.values()))
    return short if are_distinct else {name: name for name in short}


def text(untrusted: str, style: str = "") -> Text:
    return Text(output.printable(untrusted), style)
