"""Drawing a simulation's before and after side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from schedpatch import NodeLoad, Outcome, SimulationResult, Unplaced
from schedpatch.cli.canvas import Canvas, draw, short_names, text
from schedpatch.cli.output import count
from schedpatch.host import secrets

MAX_NODES = 30
"""More than these are drawn as a histogram."""
MAX_ROWS = 10
BARS_TEXT_WIDTH, HISTOGRAM_TEXT_WIDTH, SHORT_BAR = 39, 42, 5
BANDS = ("0-20%", "20-40%", "40-60%", "60-80%", "80-100%")
CPU, MEMORY = "cyan", "magenta"


def show(result: SimulationResult) -> None:
    draw(partial(_parts, result))


def _parts(result: SimulationResult, canvas: Canvas) -> Iterator[RenderableType]:
    before, after = result.before, result.after
    pods, nodes = count(before.placed + before.unplaced, "pod"), count(len(before.nodes), "node")
    yield Text(f"{pods} on {nodes}, placed by kube-scheduler {result.kube_version}\n", "bold")
    yield (_bars if len(before.nodes) <= MAX_NODES else _histogram)(before, after, canvas)
    yield ""
    yield _totals(before, after)
    if (freed := before.nodes_used - after.nodes_used) > 0:
        short = short_names(before.nodes)
        names = [name for name, load in after.nodes.items() if not load.pods and before.nodes[name].pods]
        more = f", and {freed - MAX_ROWS:,} more" if freed > MAX_ROWS else ""
        yield Text(f"\n{count(freed, 'more node')} would be left empty", "bold green")
        yield _indented(text(", ".join(short[name] for name in names[: min(freed, MAX_ROWS)]) + more))
    if result.lost_spread:
        yield from _lost_spread(result)
    if result.lost:
        title = f"{count(len(result.lost), 'pod')} would no longer fit"
        yield from _unplaced(title, "bold red", result.lost)
    lost = set(result.lost)
    if never_placed := [each for each in after.unplaced_pods if each not in lost]:
        title = f"{count(len(never_placed), 'pod')} would fit neither before nor after"
        yield from _unplaced(title, "bold", never_placed)
    yield Text(
        f"\nThe bars are requests, as a share of what each node can allocate.\n"
        f"Left out: {' and '.join(result.left_out)}. Ties between nodes fall at random.",
        "dim",
    )


def _empty_table(first: str, first_width: int, counted: str) -> Table:
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0), header_style="bold")
    table.add_column(f"\n{first}", width=first_width, overflow="fold")
    for side in ("BEFORE", "AFTER"):
        table.add_column(width=1)
        table.add_column(f"{side}\nCPU", no_wrap=True)
        table.add_column("\nMemory", no_wrap=True)
        if counted:
            table.add_column(f"\n{counted}", justify="right")
    return table


def _bars(before: Outcome, after: Outcome, canvas: Canvas) -> Table:
    short = short_names(before.nodes)
    room = canvas.width - BARS_TEXT_WIDTH  # For the names and four bars.
    name_width = max(4, min(max(map(len, short.values())), room - 4 * SHORT_BAR))
    cells = max(3, (room - name_width) // 4)
    table = _empty_table("Node", name_width, "Pods")
    for name in before.nodes:
        row: list[RenderableType] = [text(short[name])]
        for load in (before.nodes[name], after.nodes[name]):
            shares = zip(_shares(load), (CPU, MEMORY), strict=True)
            bars = (canvas.bar(share, cells, f"{share:.0%}", colour) for share, colour in shares)
            row += ["", *bars, Text(str(load.pods), "" if load.pods else "dim")]
        table.add_row(*row)
    return table


def _histogram(before: Outcome, after: Outcome, canvas: Canvas) -> Table:
    def band(load: NodeLoad, resource: int) -> str:
        return BANDS[min(int(_shares(load)[resource] * len(BANDS)), len(BANDS) - 1)] if load.pods else "empty"

    sides = (before.nodes.values(), after.nodes.values())
    counts = [Counter(band(load, resource) for load in loads) for loads in sides for resource in (0, 1)]
    tallest, cells = max(max(each.values()) for each in counts), (canvas.width - HISTOGRAM_TEXT_WIDTH) // 4
    table = _empty_table("How full", 8, "")
    for name in ("empty", *BANDS):
        colours = zip(counts, (CPU, MEMORY) * 2, strict=True)
        bars = [canvas.bar(each[name] / tallest, cells, str(each[name]), colour) for each, colour in colours]
        table.add_row(name, "", *bars[:2], "", *bars[2:])
    return table


def _shares(load: NodeLoad) -> tuple[float, float]:
    return (
        load.cpu_requested / load.cpu_allocatable if load.cpu_allocatable else 0,
        load.memory_requested / load.memory_allocatable if load.memory_allocatable else 0,
    )


def _totals(before: Outcome, after: Outcome) -> Table:
    table = Table("", box=None, pad_edge=False, header_style="bold")
    for side in ("Before", "After"):
        table.add_column(side, justify="right")
    rows = {
        "Nodes used": (before.nodes_used, after.nodes_used),
        "Nodes empty": (len(before.nodes) - before.nodes_used, len(after.nodes) - after.nodes_used),
        "Pods placed": (before.placed, after.placed),
        "Pods unplaced": (before.unplaced, after.unplaced),
    }
    for name, (was, now) in rows.items():
        table.add_row(name, f"{was:,}", Text(f"{now:,}", "" if now == was else "bold"))
    return table


def _lost_spread(result: SimulationResult) -> Iterator[RenderableType]:
    changes = defaultdict(list)
    for each in result.lost_spread:
        changes[each.workload, each.pods].append(each)
    yield Text(f"\n{count(len(changes), 'workload')} would be less spread out", "bold yellow")
    for (workload, pods), found in list(changes.items())[:MAX_ROWS]:
        spans = (
            Text(f"from {each.before} {each.over} to {each.after}", "yellow" if each.after == 1 else "")
            for each in sorted(found, key=lambda each: each.over)
        )
        yield _indented(Text.assemble(text(workload), f" ({count(pods, 'pod')}): ", Text(", ").join(spans)))
    yield from _more_line(len(changes))


def _unplaced(title: str, style: str, pods: Sequence[Unplaced]) -> Iterator[RenderableType]:
    counts, reasons = Counter(each.workload for each in pods), {each.workload: each.reason for each in pods}
    yield Text(f"\n{title}", style)
    for workload, replicas in counts.most_common(MAX_ROWS):
        yield _indented(text(f"{workload} ({count(replicas, 'pod')})"))
        yield _indented(text(secrets.mask(reasons[workload])), 4)
    yield from _more_line(len(counts))


def _more_line(workloads: int) -> Iterator[RenderableType]:
    if workloads > MAX_ROWS:
        yield _indented(Text(f"and {workloads - MAX_ROWS:,} more, which --json lists", "dim"))


def _indented(line: Text, depth: int = 2) -> Padding:
    return Padding(line, (0, 0, 0, depth), expand=False)
