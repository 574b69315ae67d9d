"""Drawing what `explain` finds: the best nodes' scores, and the other nodes grouped by their reasons."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from schedpatch import ExplainResult, NodeVerdict
from schedpatch.cli.canvas import Canvas, draw, short_names, text
from schedpatch.config.tables.plugins import FIT
from schedpatch.model import shortfall
from schedpatch.model.wording import count, some

MAX_COLUMNS, MAX_ROWS = 3, 8
# What passes by itself comes first, and what says that the node was never meant for the pod comes last.
_NEAREST_FIRST = (
    FIT,
    "NodePorts",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeUnschedulable",
    "TaintToleration",
)
Nodes = Mapping[str, NodeVerdict]


def show(result: ExplainResult) -> None:
    draw(partial(_parts, result))


def _parts(result: ExplainResult, canvas: Canvas) -> Iterator[RenderableType]:
    short = short_names(result.nodes)
    nodes = {short[name]: verdict for name, verdict in result.nodes.items()}
    fitting = {name: verdict for name, verdict in nodes.items() if verdict.fits}
    refused = {name: verdict for name, verdict in nodes.items() if verdict.refused_by}
    here = short.get(result.node or "", result.node)
    runs = f", and runs on {here}" if here else ""
    how_many = f"{len(fitting):,}" if fitting else "none"
    headline = f"{result.pod} fits on {how_many} of {count(len(nodes), 'node')}{runs}"
    yield Text.assemble(
        text(headline, "bold" if fitting else "bold red"), text(f" (profile {result.profile})", "dim")
    )
    if len(fitting) > 1:
        yield from ("", _scores(fitting, here), "", text(_decision(fitting, result.decided_by, here)))
    elif fitting and here not in fitting:
        yield text(f"\nOnly {next(iter(fitting))} fits, so no score matters.")
    if refused:
        yield from ("", _refusals(refused, here))


def _scores(fitting: Nodes, here: str | None) -> Table:
    """Return a column for each of the best sets of scores, and one for the node that the pod is on."""
    groups: dict[object, list[str]] = defaultdict(list)
    for name in sorted(fitting, key=lambda name: (-(fitting[name].score or 0), name != here)):
        groups[tuple(fitting[name].scores.items())].append(name)
    shown = [names for rank, names in enumerate(groups.values()) if rank < MAX_COLUMNS or here in names]
    table = Table("Score", box=None, pad_edge=False, header_style="bold")
    for names in shown:
        table.add_column(text(some(names)), justify="right", overflow="fold")
    columns = [fitting[names[0]] for names in shown]
    rows = {plugin: [each.scores.get(plugin, 0) for each in columns] for plugin in columns[0].scores}
    # Those that tell the nodes apart come first. One that gives nothing to any is left out.
    for plugin, values in sorted(rows.items(), key=lambda row: min(row[1]) - max(row[1])):
        if any(values):
            table.add_row(text(plugin), *map(str, values), style="dim" if len(set(values)) == 1 else "")
    table.add_row("Total", *(str(each.score) for each in columns), style="bold")
    return table


def _decision(fitting: Nodes, decided_by: str | None, here: str | None) -> str:
    ranked = sorted(fitting, key=lambda name: (-(fitting[name].score or 0), name))
    scores = [fitting[name].score or 0 for name in ranked]
    best = ranked[: scores.count(scores[0])]
    if len(best) == len(ranked):
        return f"All {len(best):,} are tied, so the scheduler picks one at random."
    lead = f"{ranked[len(best)]} by {scores[0] - scores[len(best)]}, and {decided_by} decides."
    said = f"{best[0]} leads {lead}"
    if best[1:]:
        tied = some(best).replace(", ", " and ")
        said = f"{tied} are tied, so the scheduler picks one at random. They lead {lead}"
    if here in fitting and here not in best:
        said += f" The cluster or the config may have changed since the pod went to {here}."
    return said


def _refusals(refused: Nodes, here: str | None) -> Table:
    groups: dict[object, list[str]] = defaultdict(list)
    for name in sorted(refused, key=lambda name: (_distance(refused[name]), name != here)):
        verdict = refused[name]
        # A node with none of a resource is no near miss, so it is not grouped with one that has some.
        lacking = tuple(
            (each.resource, each.free > 0 or "/" not in each.resource) for each in verdict.shortfalls
        )
        pairs = zip(verdict.refused_by, verdict.reasons, strict=True)
        groups[
            tuple((plugin, lacking if plugin == FIT and lacking else why) for plugin, why in pairs)
        ].append(name)
    table = Table(box=None, pad_edge=False, padding=(0, 2, 0, 0), header_style="bold")
    table.add_column("Nodes", max_width=40, overflow="fold")
    table.add_column("Turned down by", overflow="fold")
    shown = [names for rank, names in enumerate(groups.values()) if rank < MAX_ROWS or here in names]
    for names in shown:
        table.add_row(text(some(names)), Text("\n").join(_reasons([refused[name] for name in names])))
    if more := len(refused) - sum(map(len, shown)):
        table.add_row(f"{more:,} more", "other reasons, which --json lists", style="dim")
    return table


def _reasons(group: Sequence[NodeVerdict]) -> Iterator[Text]:
    for plugin, why in zip(group[0].refused_by, group[0].reasons, strict=True):
        if plugin == FIT and group[0].shortfalls:
            why = "; ".join(map(shortfall.describe, zip(*(each.shortfalls for each in group), strict=True)))
        yield Text.assemble(text(f"{plugin}: ", "yellow"), text(why))


def _distance(verdict: NodeVerdict) -> tuple[int, list[int], float]:
    kinds = [(*_NEAREST_FIRST, plugin).index(plugin) for plugin in verdict.refused_by]
    return len(kinds), sorted(kinds), sum(1 - each.free / each.requested for each in verdict.shortfalls)
