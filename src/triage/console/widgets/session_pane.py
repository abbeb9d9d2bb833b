"""Panes that draw a session."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from textual.message import Message

from triage.console.app_protocol import ConsoleApp
from triage.console.downsample import positions
from triage.console.styled_text import Page
from triage.console.view_state import ViewState
from triage.console.views.charts import chart
from triage.console.views.overview import trials
from triage.console.widgets.pane import Drawing, Pane


class SessionPane(Pane):
    state: ViewState | None = None

    def set_state(self, state: ViewState) -> None:
        self.state = state
        self.redraw()


class ViewPane(SessionPane):
    """It has no state but its scrolling."""

    def __init__(self, view: Callable[[ViewState, int, int], Page], id: str, **options: Any) -> None:
        super().__init__(id=id, **options)
        self._view = view

    def drawing(self) -> Drawing | None:
        return partial(self._view, self.state) if self.state else None


class TrialList(SessionPane):
    @dataclass
    class Stepped(Message):
        trials: int

    def __init__(self) -> None:
        super().__init__(id="trials", classes="joins-above", about=trials.ABOUT)
        self._first = 0

    def drawing(self) -> Drawing | None:
        state = self.state
        if state is None:
            return None
        every, height = state.session.trials, self.inner.height
        row = len(every) - 1 - every.index(state.trial) if state.trial else 0
        self._first = max(min(max(self._first, row - height + 1), row, len(every) - height), 0)
        return partial(trials.trials, state, self._first)

    def action_move(self, lines: int) -> None:
        self.post_message(self.Stepped(-lines))

    def wheel(self, direction: int) -> None:
        self.action_move(direction)


class LatencyChart(SessionPane):
    DRAWS_IN_THREAD = True

    def __init__(self) -> None:
        super().__init__(id="chart", classes="joins-below", about=chart.ABOUT)
        self.view = chart.ChartView()

    def set_state(self, state: ViewState) -> None:
        before, self.state = self.state, state
        if window := self.view.window:
            target = self._target_position()
            has_jumped = before is not None and before.selection.target != state.selection.target
            middle = target if target is not None and has_jumped else window.middle
            self.view = replace(self.view, window=chart.whole_window(state).part(middle, window.length))
        self.redraw()

    def drawing(self) -> Drawing | None:
        view = replace(self.view, braille=cast(ConsoleApp, self.app).braille)
        return partial(chart.chart, self.state, view) if self.state else None

    def action_zoom(self, factor: float) -> None:
        """Around the target that was jumped to, if that is in view."""
        if self.state:
            whole, target = chart.whole_window(self.state), self._target_position()
            window = self.view.window or whole
            middle = target if target is not None and window.holds(target) else window.middle
            self.change(window=whole.part(middle, int(window.length * factor)))

    def action_sideways(self, direction: int) -> None:
        if self.state and (window := self.view.window):
            middle = window.middle + direction * max(window.length // 4, 1)
            self.change(window=chart.whole_window(self.state).part(middle, window.length))

    def action_move(self, lines: int) -> None:
        self.action_zoom(2 if lines > 0 else 0.5)

    def change(self, **fields: Any) -> None:
        self.view = replace(self.view, **fields)
        self.redraw()

    def _target_position(self) -> int | None:
        state = self.state
        target = state.selection.target if state else None
        series = state.series(state.trial) if state and state.trial else None
        if target is None or series is None or target.row >= len(series.columns.i):
            return None
        return int(positions(series)[target.row])
