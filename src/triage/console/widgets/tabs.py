"""The pane of tabs. It draws on a thread, since the Output tab reads files."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from textual.message import Message

from triage.console.jump_targets import Moment
from triage.console.pager import STREAM_ORDER, Output, Position
from triage.console.styled_text import Line, Page, Span, paragraph
from triage.console.view_state import TABS, Look, Tab
from triage.console.views import environment, notes, output, process, results, stack
from triage.console.widgets.pane import Drawing
from triage.console.widgets.session_pane import SessionPane
from triage.session.model import Trial

_VIEWS: dict[Tab, Callable[[Look, int], list[Line]]] = {
    "Stack": stack.stack,
    "Results": results.results,
    "Process": process.process,
    "Environment": environment.environment,
    "Notes": notes.notes,
}
_ABOUT = dict(
    zip(TABS, (each.ABOUT for each in (stack, output, results, process, environment, notes)), strict=True)
)

# From a place in a trial's output, with so many rows in view, to another.
Step = Callable[[Trial, Position, int], Position]


class Tabs(SessionPane):
    class Scrolled(Message):
        pass

    def __init__(self, source: Output) -> None:
        super().__init__(id="tabs", classes="joins-below", in_thread=True)
        self._source = source
        # Only the drawing thread changes the place, by the steps that keys have left for it.
        self._place = Position()
        self._steps: list[Step] = []
        self._drawn_sizes: dict[str, int] = {}
        self._has_more = False
        self._reading = threading.Lock()

    @property
    def search_text(self) -> str:
        return self._place.query

    def see(self, look: Look) -> None:
        before = self.look
        is_other_trial = before is None or _number(before) != _number(look)
        if is_other_trial:
            self._steps = [lambda _trial, place, _rows: Position(query=place.query)]
        if is_other_trial or (before and before.tab != look.tab):
            self.top = self.left = 0
        self.about = _ABOUT[look.tab]
        super().see(look)

    def catch_up(self) -> None:
        """Output that is no heartbeat changes no snapshot."""
        look = self.look
        if (
            look
            and look.trial
            and look.tab == "Output"
            and self._source.sizes(look.trial) != self._drawn_sizes
        ):
            self.redraw()

    def close(self) -> None:
        """Once this returns, no stream is being read."""
        with self._reading:
            self.look = None

    def drawing(self) -> Drawing | None:
        return partial(self._draw, self.look) if self.look else None

    def go_to(self, moment: Moment) -> None:
        self._step(lambda _trial, place, rows: self._source.at_moment(moment, place, rows))

    def search(self, text: str) -> None:
        self._step(lambda _trial, place, _rows: replace(place, query=text, marked=None, remark=""))
        if text:
            self.action_find(False)

    def follow(self) -> None:
        self._step(lambda _trial, place, _rows: Position(place.stream, query=place.query))

    def action_find(self, backwards: bool) -> None:
        self._step(
            lambda trial, place, rows: (
                self._source.found(trial, place, backwards, rows) if place.query else place
            )
        )

    def action_next_stream(self) -> None:
        self._step(lambda trial, place, _rows: self._source.next_stream(trial, place))

    def action_stream(self, position: int) -> None:
        self._step(lambda _trial, place, _rows: Position(STREAM_ORDER[position], query=place.query))

    def action_move(self, lines: int) -> None:
        self.post_message(self.Scrolled())
        if self.look and self.look.tab == "Output":
            self._step(
                lambda trial, place, rows: self._source.moved(trial, replace(place, remark=""), lines, rows)
            )
        else:
            super().action_move(lines)

    def show(self, page: Page) -> None:
        super().show(page)
        if self._has_more:
            self._has_more = False
            self.call_after_refresh(self.redraw)

    def _step(self, step: Step) -> None:
        self._steps.append(step)
        self.redraw()

    def _draw(self, look: Look, width: int, height: int) -> Page:
        if look.tab != "Output":
            page = Page(_VIEWS[look.tab](look, width))
        elif look.trial is None:
            page = Page(paragraph("What a trial writes is shown here as it comes.", width, "dim"))
        else:
            with self._reading:
                page = self._draw_output(look, look.trial, width, height) if self.look else Page()
        return replace(page, title=_titles(look, width))

    def _draw_output(self, look: Look, trial: Trial, width: int, height: int) -> Page:
        # Steps that were left for a newer look are for its trial, which may be another.
        steps = self._steps
        while steps and self.look and _number(self.look) == _number(look):
            self._place = steps.pop(0)(trial, self._place, output.text_rows(height))
        sizes = self._source.sizes(trial)
        self._drawn_sizes, self._has_more = sizes, self._source.read_on(trial, self._place)
        return output.output(self._source, trial, self._place, not self._has_more, width, height)


def _number(look: Look) -> int | None:
    return look.trial.number if look.trial else None


def _titles(look: Look, width: int) -> Line:
    line: list[Span] = []
    for key, tab in enumerate(TABS, 1):
        action = f"screen.tab({tab!r})"
        if tab == look.tab:
            line += [Span(f" {key} {tab} ", "chip", action)]
        else:
            line += [Span(f" {key}", "key", action), Span(f" {tab} ", "dim", action)]
        line += [Span(" ")] * (width >= 100)
    return line
