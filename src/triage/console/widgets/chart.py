"""The chart's pane: it holds the zoom, the scale and the kind of picture."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, cast

from triage.console.app_protocol import ConsoleApp
from triage.console.downsample import positions
from triage.console.view_state import ViewState
from triage.console.views.charts import chart
from triage.console.widgets.pane import Drawing
from triage.console.widgets.session_pane import SessionPane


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
