"""Drawing a simulation's before and after side by side."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from schedpatch import NodeLoad, Outcome, SimulationResult, Unplaced
from schedpatch.cli.canvas import Canvas, draw, short_names, text
from schedpatch.host import secrets
from schedpatch.model.wording import count

MAX_NODES = 30
"""More than these are drawn as a histogram."""
MAX_ROWS = 10
BARS_TEXT_WIDTH, HISTOGRAM_TEXT_WIDTH, SHORT_BAR = 39, 42, 5
RESOURCE_BAR = 16
USES = ("Nodes with all free", "Partly used", "Fully used")
BANDS = ("0-20%", "20-40%", "40-60%", "60-80%", "80-100%")
CPU, MEMORY, EXTENDED = "cyan", "magenta", "green"
REMOVED = Text("removed", "dim")


def show(result: SimulationResult) -> None:
    draw(partial(_parts, result))


def _parts(result: SimulationResult, canvas: Canvas) -> Iterator[RenderableType]:
    now, before, after = (_within(each, result.pool) for each in (result.now, result.before, result.after))
    pods, nodes = count(before.placed + before.unplaced, "pod"), count(len(before.nodes), "node")
    yield Text(f"{pods} on {nodes}, placed by kube-scheduler {result.kube_version}\n", "bold")
    yield (_bars if len(before.nodes) <= MAX_NODES else _histogram)(before, after, canvas)
    yield ""
    for resource in sorted({name for load in before.nodes.values() for name in load.resources})[:MAX_ROWS]:
        yield _resource_table(resource, before, after, canvas)
        yield ""
    yield _totals(
        {"Now": now} if result.moved and len(before.nodes) == len(after.nodes) else {}, before, after
    )
    if (freed := _empty(after) - _empty(before)) > 0:
        short = short_names(before.nodes)
        names = [name for name, load in after.nodes.items() if not load.pods and before.nodes[name].pods]
        more = f", and {freed - MAX_ROWS:,} more" if freed > MAX_ROWS else ""
        yield Text(f"\n{count(freed, 'more node')} would be left empty", "bold green")
        yield _indented(text(", ".join(short[name] for name in names[: min(freed, MAX_ROWS)]) + more))
    if result.moved:
        yield Text(f"\n{count(result.moved, 'running pod')} would have to move", "bold")
        if len(before.nodes) == len(after.nodes):
            yield _indented(Text("A new config moves none. They go as they are replaced or evicted."))
    if result.lost_spread:
        yield from _lost_spread(result)
    if result.lost:
        title = f"{count(len(result.lost), 'pod')} would no longer fit"
        yield from _unplaced(title, "bold red", result.lost)
    lost = set(result.lost)
    if never_placed := [each for each in after.unplaced_pods if each not in lost]:
        title = f"{count(len(never_placed), 'pod')} would not fit, which is not the change's doing"
        yield from _unplaced(title, "bold", never_placed)
    yield Text(
        f"\nThe bars are requests, as a share of what each node can allocate.\n"
        f"Left out: {' and '.join(result.left_out)}. "
        + (
            f"These are the closest of {result.runs} runs."
            if result.runs > 1
            else "Ties between nodes fall at random."
        ),
        "dim",
    )


def _within(outcome: Outcome, pool: list[str] | None) -> Outcome:
    nodes = {name: outcome.nodes[name] for name in pool or outcome.nodes if name in outcome.nodes}
    return replace(outcome, nodes=nodes, nodes_used=sum(bool(load.pods) for load in nodes.values()))


def _empty(outcome: Outcome) -> int:
    return len(outcome.nodes) - outcome.nodes_used


def _resource_table(resource: str, before: Outcome, after: Outcome, canvas: Canvas) -> Table:
    """Draw an extended resource for each node that has it, or for many, the nodes by how much is in use."""
    sides = [
        {name: load.resources[resource] for name, load in each.nodes.items() if resource in load.resources}
        for each in (before, after)
    ]
    table = Table(Column(text(resource)), "BEFORE", "AFTER", box=None, pad_edge=False, header_style="bold")
    if len(sides[0]) <= MAX_NODES:
        short = short_names(before.nodes)
        for name in sides[0]:
            loads = (side.get(name) for side in sides)
            bars = (
                canvas.bar(
                    each.requested / max(1, each.allocatable),
                    RESOURCE_BAR,
                    f"{each.requested}/{each.allocatable}",
                    EXTENDED,
                )
                if each
                else REMOVED
                for each in loads
            )
            table.add_row(text(short[name]), *bars)
        return table
    counts = [
        Counter(
            USES[(each.requested > 0) + (0 < each.requested >= each.allocatable)] for each in side.values()
        )
        for side in sides
    ]
    for use in USES:
        table.add_row(
            use,
            *(
                canvas.bar(each[use] / len(sides[0]), RESOURCE_BAR, str(each[use]), EXTENDED)
                for each in counts
            ),
        )
    return table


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
        for load in filter(None, (before.nodes[name], after.nodes.get(name))):
            shares = zip(_shares(load), (CPU, MEMORY), strict=True)
            bars = (canvas.bar(share, cells, f"{share:.0%}", colour) for share, colour in shares)
            row += ["", *bars, Text(str(load.pods), "" if load.pods else "dim")]
        table.add_row(*row, *([] if name in after.nodes else [Text(), REMOVED]))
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


def _totals(today: dict[str, Outcome], before: Outcome, after: Outcome) -> Table:
    sides = {**today, "Before": before, "After": after}
    table = Table("", box=None, pad_edge=False, header_style="bold")
    for side in sides:
        table.add_column(side, justify="right")
    columns = [(each.nodes_used, _empty(each), each.placed, each.unplaced) for each in sides.values()]
    for name, *numbers in zip(
        ("Nodes used", "Nodes empty", "Pods placed", "Pods unplaced"), *columns, strict=True
    ):
        *earlier, last = (f"{each:,}" for each in numbers)
        table.add_row(name, *earlier, Text(last, "" if last == earlier[-1] else "bold"))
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
