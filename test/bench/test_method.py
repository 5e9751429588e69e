# SPDX-License-Identifier: BSD-3-Clause
"""Pairing, statistics and verdicts, on a made-up machine whose speed the test sets."""

import itertools
from dataclasses import replace

import pytest

import report
from method import (TRIALS_PER_MODE, Comparison, Pair, Peer, Row, Trials, Unit, agree, find_speeds,
                    summarize)

FAST, SLOW = 70, 280
RATE = Unit("M/s", 1e6)
LATENCY = Unit("ns", 1, lower_is_better=True)


class Machine:
    """Has the given speeds at successive probes, and then keeps the last."""

    def __init__(self, *speeds):
        self.speeds = itertools.chain(speeds, itertools.repeat(speeds[-1]))
        self.speed = None
        self.runs = []

    def probe(self):
        self.speed = next(self.speeds)
        return self.speed


class Program:
    def __init__(self, machine, name, fast, slow=None):
        self.machine = machine
        self.name = name
        self.figures = {FAST: fast, SLOW: slow}

    def measure(self):
        self.machine.runs.append(self.name)
        return self.figures[self.machine.speed]


def make_row(machine, weir, *modes, unit=RATE, target=1, key="row"):
    programs = tuple(Program(machine, f"{key} mode {i}", *mode) for i, mode in enumerate(modes))
    return Row(key, "work", unit, Program(machine, "weir", *weir), [Peer("peer", *programs)],
               target)


def take_steps(comparison, count):
    for _ in range(count):
        comparison.step(pause=lambda: None)
    return comparison


def complete(machine, *rows, pairs=5, trials=None):
    comparison = Comparison(rows, pairs, trials or Trials(machine.probe))
    for _ in range(1000):
        if not take_steps(comparison, 1).missing():
            return comparison
    pytest.fail("the comparison does not end")


def table_cells(comparison):
    """The cells of each line of the report's tables, less the rules under their headings."""
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.render(comparison)
            if line.startswith("| ") and not line.startswith("| --")]


def test_probes_agree_within_a_quarter():
    assert agree([100, 125, 110])
    assert not agree([100, 126])
    assert not agree([100, 120, 140])


def test_speeds_come_most_common_first():
    speeds = find_speeds([280, 70, 28, 75, 290, 72])
    assert [speed.probes for speed in speeds] == [(70, 72, 75), (280, 290), (28,)]


def test_a_drift_is_cut_into_speeds_that_agree_and_do_not_overlap():
    probes = list(range(60, 300, 3))
    speeds = find_speeds(probes)
    assert all(agree(speed.probes) for speed in speeds)
    assert all(sum(probe in speed for speed in speeds) == 1 for probe in probes)


def test_the_ratio_is_the_median_of_ratios_not_the_ratio_of_medians():
    summary = summarize([Pair(1, 1, "a", 70), Pair(4, 8, "b", 71), Pair(9, 2, "a", 75)])
    assert (summary.weir, summary.peer, summary.ratio) == (4, 2, 1)
    assert (summary.lowest, summary.highest) == (0.5, 4.5)
    assert summary.peers == ("a", "b")


def test_the_two_take_turns_to_go_first():
    machine = Machine(FAST)
    complete(machine, make_row(machine, [2], [1]), pairs=3)
    peer = "row mode 0"
    assert machine.runs == ["weir", peer, peer, "weir", "weir", peer]


@pytest.mark.parametrize("probes", [(SLOW, FAST), (FAST, SLOW), (SLOW, SLOW)])
def test_a_pair_is_dropped_if_any_of_its_probes_differs(probes):
    machine = Machine(FAST, *probes)
    row = make_row(machine, [2, 2], [1, 1])
    comparison = take_steps(Comparison([row], 5, Trials(machine.probe)), 1)
    assert comparison.dropped == 1
    assert not any(comparison.pairs(row, speed) for speed in comparison.speeds())


def test_a_trial_across_a_change_of_speed_is_repeated():
    machine = Machine(FAST, SLOW, FAST)
    complete(machine, make_row(machine, [2, 2], [1, 1], [1, 1]))
    assert machine.runs.index("weir") == 2 * TRIALS_PER_MODE + 2


@pytest.mark.parametrize("unit, best", [(RATE, 30), (LATENCY, 10)])
def test_the_peer_runs_in_its_best_mode(unit, best):
    machine = Machine(FAST)
    row = make_row(machine, [1], [20], [30], [10], [15], unit=unit)
    comparison = complete(machine, row)
    assert {pair.peer for pair in comparison.pairs(row, comparison.speeds()[0])} == {best}


def test_each_speed_has_its_own_best_mode_and_the_most_common_is_judged():
    machine = Machine(*[FAST] * 30, SLOW)
    row = make_row(machine, [40e6, 4e6], [20e6, 2e6], [10e6, 5e6])
    comparison = take_steps(Comparison([row], 5, Trials(machine.probe)), 20)
    assert comparison.verdict(row) is True
    slow, fast = take_steps(comparison, 40).speeds()
    assert summarize(comparison.pairs(row, fast)).ratio == 2
    assert summarize(comparison.pairs(row, slow)).ratio == 0.8
    assert comparison.verdict(row) is False
    cells = dict(zip(*table_cells(comparison)[:2]))
    assert (cells["Peer at 280 ns"], cells["Ratio at 70 ns (pairs)"], cells["Target"]) == (
        "5.00 M/s", "2.00 (5)", "1 or more: **missed**")


def test_every_row_gets_its_pairs():
    machine = Machine(FAST)
    rows = [make_row(machine, [2], [1], key=key) for key in "abc"]
    comparison = complete(machine, *rows)
    assert [len(comparison.pairs(row, comparison.speeds()[0])) for row in rows] == [5, 5, 5]


@pytest.mark.parametrize("unit, weir, target, met", [
    (RATE, 300, 3, True), (RATE, 299, 3, False), (LATENCY, 100, 1, True), (LATENCY, 101, 1, False)])
def test_verdicts(unit, weir, target, met):
    machine = Machine(FAST)
    row = make_row(machine, [weir], [100], unit=unit, target=target)
    assert complete(machine, row).verdict(row) is met


def test_four_pairs_decide_nothing():
    machine = Machine(FAST)
    row = make_row(machine, [100], [1])
    comparison = complete(machine, row, pairs=4)
    assert comparison.verdict(row) is None
    assert "undecided" in "\n".join(report.render(comparison))


def test_the_report_sets_weir_beside_the_peer():
    machine = Machine(FAST)
    assert table_cells(complete(machine, make_row(machine, [45e6], [10e6], target=3))) == [
        ["Work", "Peer", "Weir at 70 ns", "Peer at 70 ns", "Ratio (range of 5 pairs)", "Target"],
        ["work", "peer", "45.0 M/s", "10.0 M/s", "4.50 (4.50-4.50)", "3 or more"]]


def test_the_best_peer_is_judged_and_the_others_are_named():
    machine = Machine(FAST)
    old, slow, fast = (Program(machine, name, figure)
                       for name, figure in (("a", 10e6), ("b", 5e6), ("c", 20e6)))
    row = Row("row", "work", RATE, Program(machine, "weir", 30e6),
              [Peer("old", old), Peer("new", slow, fast)], 2)
    _, result, _, *reached = table_cells(complete(machine, row))
    assert result == ["work", "new", "30.0 M/s", "20.0 M/s", "1.50 (1.50-1.50)",
                      "2 or more: **missed**"]
    assert reached == [["work", "new", "20.0 M/s", "`c`"], ["work", "old", "10.0 M/s", "`a`"]]


@pytest.mark.parametrize("unit, figures", [
    (RATE, (100, 90, 70, 50)), (LATENCY, (100, 110, 140, 200))])
def test_a_mode_far_behind_is_given_up_early(unit, figures):
    machine = Machine(FAST)
    complete(machine, make_row(machine, [1], *([figure] for figure in figures), unit=unit))
    trials = machine.runs[:machine.runs.index("weir")]
    assert [trials.count(f"row mode {mode}") for mode in range(4)] == [3, 3, 2, 1]


def test_a_later_section_reuses_the_search_at_the_same_speed_only():
    machine = Machine(FAST)
    row, trials = make_row(machine, [1, 1], [2, 2], [2, 2]), Trials(machine.probe)
    searches = []
    for speed in (FAST, FAST, SLOW):
        machine.speeds, machine.runs = itertools.repeat(speed), []
        complete(machine, row, trials=trials)
        searches.append(machine.runs.index("weir"))
    assert searches == [2 * TRIALS_PER_MODE, 0, 2 * TRIALS_PER_MODE]


@pytest.mark.parametrize("from_probe, met", [(FAST, False), (FAST + 1, True)])
def test_a_target_may_hold_only_from_some_speed(from_probe, met):
    machine = Machine(FAST)
    row = replace(make_row(machine, [210], [70], unit=LATENCY, target=2), from_probe=from_probe)
    assert complete(machine, row).verdict(row) is met


@pytest.mark.parametrize("value, text", [
    (0, "0"), (0.02134, "0.0213"), (9.996, "10.0"), (42.24, "42.2"), (1174.2, "1,174")])
def test_figures_have_three_digits(value, text):
    assert report.number(value) == text


def test_a_busy_machine_is_called_out():
    assert "UNRELIABLE" in report.interference(0.3)
    assert report.interference(0.01) == "Other work took 1% of the two CPUs."
