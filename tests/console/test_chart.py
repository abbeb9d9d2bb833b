from pathlib import Path

import numpy as np
import pytest
from console.driving import SMALL, watching
from console.staging import ETH, WORKER, Stage

from triage.analysis.answer.summary import summarise
from triage.console.downsample import Window, envelope
from triage.console.view_state import Selection, ViewState
from triage.console.views.charts.chart import ChartView, chart
from triage.console.views.overview.digests import digests
from triage.session.reader import SessionReader


def text_of(line):
    return "".join(span.text for span in line)


@pytest.fixture
def stage():
    return Stage(Path("session"))


def state_of(stage):
    return ViewState(summarise(SessionReader(stage.folder).read_all()), Selection(), stage.now)


def has_braille(text):
    return any("\u2801" <= character <= "\u28ff" for character in text)


@pytest.mark.parametrize("seed", range(4))
def test_each_column_holds_the_least_and_greatest_time_of_its_iterations(stage, seed):
    chance = np.random.default_rng(seed)
    i = np.cumsum(chance.integers(1, 9, 700))
    ms = chance.uniform(1, 99, 700).round(2)
    stage.begin()
    stage.write({"ev": "iter", "i": int(at), "ms": float(took)} for at, took in zip(i, ms, strict=True))
    window, columns = Window(int(i[30]), int(i[chance.integers(40, 700)])), int(chance.integers(5, 200))
    low, high = envelope(state_of(stage).trial.heartbeats.series[0], window, columns)
    placed = np.array([window.column(at, columns) if window.holds(at) else -1 for at in i])
    expected = [ms[placed == column] if (placed == column).any() else [np.nan] for column in range(columns)]
    np.testing.assert_array_equal(low, [min(each) for each in expected])
    np.testing.assert_array_equal(high, [max(each) for each in expected])


@pytest.mark.parametrize("braille", [True, False])
@pytest.mark.parametrize("arm", [ETH, WORKER])
def test_one_spike_among_many_iterations_reaches_the_top_in_either_arm(stage, arm, braille):
    for each in (WORKER, ETH):
        stage.begin(each)
        stage.iterate(5000, {2551: 90.0} if each == arm else {})
        stage.end()
    top = text_of(chart(state_of(stage), ChartView(braille=braille), 46, 10).lines[0])
    label, _, plot = top.partition("┤")
    assert label.strip() == "90"
    assert [at for at, sign in enumerate(plot) if sign != " "] == [20]
    assert has_braille(plot) == braille


def test_the_histogram_shows_a_lone_slow_iteration(stage):
    stage.begin()
    stage.iterate(5000, {900: 90.0})
    *_, floor, axis, _legend = map(text_of, chart(state_of(stage), ChartView(histogram=True), 66, 10).lines)
    assert has_braille(floor[-1]) and not floor[20:-1].strip()
    assert axis.endswith("90 ms")


@pytest.mark.parametrize("view", [ChartView(), ChartView(log=True), ChartView(log=True, histogram=True)])
@pytest.mark.parametrize(
    "points",
    [
        [(0, 0)],
        [(0, 5), (1, 5)],
        [(9, 1), (3, 2), (9, 3), (1, 4)],
        [(0, -4), (1, 0), (2, 1e-30)],
        [(0, 1e307), (2**62, -1e307)],
        [(0, float("inf")), (1, float("nan")), (2, 3)],
    ],
)
def test_odd_numbers_are_drawn_within_the_pane(stage, points, view):
    stage.begin()
    stage.write({"ev": "iter", "i": i, "ms": ms} for i, ms in points)
    page = chart(state_of(stage), view, 60, 8)
    assert 0 < len(page.lines) <= 8
    assert all(len(text_of(line)) <= 60 for line in page.lines)


def test_one_odd_digest_shows_among_more_checks_than_cells(stage):
    stage.begin()
    stage.write({"ev": "iter", "i": i, "ms": 1, "digest": "bad" if i == 777 else "good"} for i in range(3000))
    history, _, note = text_of(digests(state_of(stage), False, 38, 2).lines[0]).partition(" B at ")
    assert (history.count("B"), note) == (1, "777")


async def test_jumps_go_through_spikes_and_stalls_and_show_the_output_there(stage):
    stage.begin()
    stage.iterate(600, {200: 50.0, 420: 70.0})
    stage.end()
    stage.hanging(141)
    stage.finish()
    async with watching(stage.folder) as user:
        for text, line in [
            ("spike of 50 ms at iteration 200", '▸{"ev": "iter", "i": 200,'),
            ("spike of 70 ms at iteration 420", '▸{"ev": "iter", "i": 420,'),
            ("spike of 50 ms at iteration 200", '▸{"ev": "iter", "i": 200,'),
        ]:
            await user.press("s")
            await user.sees(text, line, "#1 eth pass")
        await user.press("+", "+", "+", "+")
        await user.sees("zoomed", "50┤", "▲")
        await user.press("s")
        await user.sees("70┤", "iteration 420")
        await user.press("<", "<", "<")
        await user.until(lambda: "70┤" not in user.text)
        await user.press("0", "l")
        await user.sees("Latency, ms log ─", "70┤")
        await user.press("S")
        await user.sees("stall after iteration 140", '▸{"ev": "iter", "i": 140,', "#2 eth hang")
        await user.press("D")
        await user.sees("No digest change in this session.")


async def test_cases_are_charted_one_at_a_time(stage):
    stage.begin()
    stage.iterate(100, {50: 44.0}, case="small")
    stage.iterate(100, {50: 88.0}, case="large")
    stage.end()
    stage.finish()
    async with watching(stage.folder, SMALL) as user:
        await user.sees("large 2/2", "88┤")
        await user.press("c")
        await user.sees("small 1/2", "44┤")


@pytest.mark.parametrize("variable", ["TRIAGE_NO_BRAILLE", "NO_COLOR"])
async def test_a_plain_terminal_still_tells_the_arms_and_the_states_apart(stage, monkeypatch, variable):
    monkeypatch.setenv(variable, "1")
    stage.rounds([141])
    stage.finish()
    async with watching(stage.folder) as user:
        curves = ("⠒⠒ eth #1", "⠂⠂ worker #2") if variable == "NO_COLOR" else ("▄▄ eth #1", ".. worker #2")
        await user.sees(*curves, "▸ 1 eth hang", "✗", "✓")
        assert has_braille(user.text) == (variable == "NO_COLOR")
