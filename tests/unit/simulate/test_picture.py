"""What a simulation's result looks like."""

import json
import re
import subprocess
import sys
from types import SimpleNamespace

from schedpatch.cli import output, picture, progress
from schedpatch.operations.simulate import comparison
from schedpatch.operations.simulate.results import (
    LostSpread,
    NodeLoad,
    Outcome,
    ResourceLoad,
    SimulationResult,
    Unplaced,
)


def outcome(loads, unplaced=()):
    nodes = {name: NodeLoad(pods, 1000 * pods, 4000, pods, 8) for name, pods in loads.items()}
    return Outcome(sum(loads.values()), len(unplaced), sum(map(bool, loads.values())), nodes, list(unplaced))


def result(before, after, spread=()):
    lost = comparison.lost(before, after)
    return SimulationResult(
        "1.34.3", before, before, after, 0, 1, None, lost, list(spread), ["extenders", "preemption"], []
    )


def web(index, reason="full"):
    return Unplaced(f"shop/web-{index}", "Deployment shop/web", reason)


def test_both_sides_of_each_node_and_what_is_lost(capsys):
    before, after = outcome({"a": 2, "b": 3}), outcome({"a": 4, "b": 0}, [web(0, "[red]no\x1b[2J room")])
    picture.show(result(before, after, [LostSpread("Deployment shop/web", 4, "hosts", 2, 1)]))
    shown = capsys.readouterr().out
    assert re.search(r"^a +#+\.+ +50% #+\.+ +25% +2 +#+ 100% #+\.+ +50% +4$", shown, re.MULTILINE)
    assert "1 more node would be left empty\n  b\n" in shown
    assert "Deployment shop/web (4 pods): from 2 hosts to 1\n" in shown
    assert "1 pod would no longer fit\n  Deployment shop/web (1 pod)\n    [red]no\\x1b[2J room\n" in shown
    assert "Left out: extenders and preemption. Ties between nodes fall at random." in shown
    assert shown.isascii() and "\x1b" not in shown


def test_names_lose_their_domain_unless_they_need_it(capsys):
    for names, shown in ((["a.test", "b.test"], ["a", "b"]), (["a.x", "a.y"], ["a.x", "a.y"])):
        picture.show(result(*[outcome(dict.fromkeys(names, 1))] * 2))
        assert [line.split()[0] for line in capsys.readouterr().out.splitlines() if "#" in line] == shown


def test_many_nodes_are_a_histogram(capsys):
    names = [f"n{index}" for index in range(100)]
    picture.show(
        result(
            outcome(dict.fromkeys(names, 1)), outcome(dict.fromkeys(names, 0) | dict.fromkeys(names[:25], 4))
        )
    )
    rows = {
        line.split()[0]: re.findall(r" (\d+)", line)
        for line in capsys.readouterr().out.splitlines()
        if "#" in line
    }
    assert rows == {
        "empty": ["0", "0", "75", "75"],
        "0-20%": ["0", "100", "0", "0"],
        "20-40%": ["100", "0", "0", "0"],
        "40-60%": ["0", "0", "0", "25"],
        "80-100%": ["0", "0", "25", "0"],
    }


def test_another_replica_being_the_one_that_does_not_fit_is_no_loss():
    assert comparison.lost(outcome({}, [web(0)]), outcome({}, [web(1)])) == []
    assert comparison.lost(outcome({}, [web(0)]), outcome({}, [web(0), web(1)])) == [web(1)]


def test_json_keeps_a_node_whatever_its_name(capsys):
    output.print_json(result(outcome({"top-secret": 1}), outcome({"top-secret": 1})))
    side = json.loads(capsys.readouterr().out)["after"]
    assert (side["placed"], side["unplaced"], side["nodesUsed"]) == (1, 0, 1)
    assert side["nodes"]["top-secret"]["cpuRequested"] == 1000


def test_other_commands_do_not_import_its_libraries():
    code = "import sys, schedpatch.cli.app; print({'yaml', 'lightkube', 'rich.table'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_an_extended_resource_has_its_own_bars_and_a_removed_node_says_so(capsys):
    before, after = outcome({"a": 1, "b": 1}), outcome({"a": 2})
    for side, name, requested in ((before, "a", 1), (before, "b", 1), (after, "a", 2)):
        side.nodes[name].resources["example.test/gpu"] = ResourceLoad(requested, 4)
    picture.show(result(before, after))
    table = capsys.readouterr().out.partition("example.test/gpu")[2]
    assert re.search(
        r"^a +#{4}\.{12} +1/4 +#{8}\.{8} +2/4\nb +#{4}\.{12} +1/4 +removed$", table, re.MULTILINE
    )
    assert "left empty" not in table


def test_a_long_run_tells_the_time_left_without_a_terminal(capsys, monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    with progress.counted(as_json=False) as report:
        for clock.now in range(25):
            report("Placing pods", 10 * clock.now, 3000)
    lines = capsys.readouterr().err.splitlines()
    assert lines == [f"[ {n}0.0s] Placing pods: {n}00 of 3,000, about 5 min left" for n in (1, 2)]
