# SPDX-License-Identifier: BSD-3-Clause
"""The plot: its figures come from one speed, and are drawn where its axes say."""

from xml.etree import ElementTree

import pytest

import chart
from method import Peer, Trials
from sweep import Point, Sweep
from test_method import FAST, SLOW, Machine, Program, take_steps
from units import BANDWIDTH, LATENCY, MIB, RATE


def make_sweep(machine):
    def point(name, size, unit, *modes):
        return Point(Peer(name, *(Program(machine, name, *mode) for mode in modes)), size, unit)

    return Sweep([point("Weir", 64, RATE, [50e6, 10e6]),
                  point("Weir", MIB, BANDWIDTH, [20e9, 1000 * MIB]),
                  point("other, mean", 64, LATENCY, [200, 900], [300, 800])], Trials(machine.probe))


def test_all_points_are_of_the_most_common_speed():
    sweep = take_steps(make_sweep(Machine(*[FAST] * 6, SLOW)), 30)
    rate, bandwidth, latency = (panel.curves for panel in sweep.panels())
    assert sweep.missing() == 0
    assert rate == {"Weir": {64: 10, MIB: 0.001}}
    assert bandwidth == {"Weir": {64: 0.64, MIB: pytest.approx(1.048576)}}
    assert latency == {"other": {64: 0.8}}
    assert "took 280 ns" in sweep.notes("a CPU")[1] and "fewer" not in sweep.notes("a CPU")[1]


def test_a_sweep_cut_short_has_every_point_and_says_so():
    sweep = take_steps(make_sweep(Machine(FAST)), 4)
    assert [len(curve) for panel in sweep.panels() for curve in panel.curves.values()] == [2, 2, 1]
    assert "3 of 3 have fewer" in sweep.notes("a CPU")[1]


@pytest.mark.parametrize("logarithmic, figures, ticks", [
    (True, (0.02, 55), [0.01, 0.1, 1, 10, 100]), (True, (1,), [1, 10]),
    (False, (0.4, 23), [0, 5, 10, 15, 20, 25]), (False, (26,), [0, 10, 20, 30])])
def test_axes_enclose_the_curves(logarithmic, figures, ticks):
    panel = chart.Panel("", {"a": dict(enumerate(figures))}, logarithmic)
    assert panel.ticks() == pytest.approx(ticks)


def test_a_point_is_drawn_where_its_axes_say():
    panel = chart.Panel("Rate", {"a < b": {8: 1, 64: 10, 512: 100}})
    svg = ElementTree.fromstring(chart.draw([panel], (8, 64, 512), ["a note"]))
    dots = [(float(dot.get("cx")), float(dot.get("cy"))) for dot in svg.findall(".//{*}circle")]
    assert dots == [(chart.LEFT, chart.BOTTOM),
                    ((chart.LEFT + chart.RIGHT) / 2, (chart.TOP + chart.BOTTOM) / 2),
                    (chart.RIGHT, chart.TOP)]
    assert {"a < b", "Rate", "512 B", "100", "a note"} <= set(svg.itertext())
