"""The chart's pane: it holds the zoom, the scale and the kind of picture."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from triage.console.downsample import positions
from triage.console.view_state import Look
from triage.console.views import chart
from triage.console.widgets.pane import Drawing
from triage.console.widgets.session_pane import SessionPane


class Chart(SessionPane):
    def __init__(self) -> None:
        super().__init__(id="chart", classes="joins-below", in_thread=True, about=chart.ABOUT)
        self.view = chart.ChartView()

    def see(self, look: Look) -> None:
        before, self.look = self.look, look
        if window := self.view.window:
            moment = self._moment()
            has_jumped = (
                moment is not None and before is not None and before.choice.moment != look.choice.moment
            )
            middle = moment if moment is not None and has_jumped else window.middle
            self.view = replace(self.view, window=chart.whole_window(look).part(middle, window.length))
        self.redraw()

    def drawing(self) -> Drawing | None:
        view = replace(self.view, braille=self.console.braille)
        return partial(chart.chart, self.look, view) if self.look else None

    def action_zoom(self, factor: float) -> None:
        """Around the moment that was jumped to, if that is in view."""
        if self.look:
            whole, moment = chart.whole_window(self.look), self._moment()
            window = self.view.window or whole
            middle = moment if moment is not None and window.holds(moment) else window.middle
            self._change(replace(self.view, window=whole.part(middle, int(window.length * factor))))

    def action_sideways(self, direction: int) -> None:
        if self.look and (window := self.view.window):
            middle = window.middle + direction * max(window.length // 4, 1)
            self._change(replace(self.view, window=chart.whole_window(self.look).part(middle, window.length)))

    def action_move(self, lines: int) -> None:
        self.action_zoom(2 if lines > 0 else 0.5)

    def action_whole(self) -> None:
        self._change(replace(self.view, window=None))

    def action_log_scale(self) -> None:
        self._change(replace(self.view, log=not self.view.log))

    def action_histogram(self) -> None:
        self._change(replace(self.view, histogram=not self.view.histogram))

    def _change(self, view: chart.ChartView) -> None:
        self.view = view
        self.redraw()

    def _moment(self) -> int | None:
        look = self.look
        moment = look.choice.moment if look else None
        series = look.series(look.trial) if look and look.trial else None
        if moment is None or series is None or moment.row >= len(series.columns.i):
            return None
        return int(positions(series)[moment.row])
