"""The pane of tabs. It draws on a thread, since the Output tab reads files."""

import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from textual.message import Message

from triage.console.jump_targets import JumpTarget
from triage.console.pager import STREAM_ORDER, Pager, Position
from triage.console.styled_text import Line, Page, Span, paragraph, stacked, width_of
from triage.console.view_state import TABS, ViewState
from triage.console.views.blocks import Folds, block_lines
from triage.console.views.trial import output, stack
from triage.console.widgets.pane import Drawing
from triage.console.widgets.session_pane import SessionPane
from triage.model.blocks import under_subheadings
from triage.report.sections.topics import awaited_topics
from triage.session.model import Trial

_ABOUT = {
    "Stack": stack.ABOUT,
    "Output": output.ABOUT,
    "Results": "Results: what the repro sent, and the JSON objects that a script printed, which nothing "
    "checks. ✗ is a row whose ok is false. ← and → scroll a wide table.",
    "Process": "Process: the trial's processes when evidence was last taken, the device's readings and the "
    "hooks. A process that waits for a device often spins, so CPU use is no sign of progress.",
    "Environment": "Environment: the selected trial's command with every variable that triage set or "
    "removed, the keys that heartbeats are read from, the limits and the machine. Y copies the command.",
    "Notes": "Notes: the reason and the conclusion in full, warnings, each arm's figures, and your changes.",
}
_ABOUT_FINDINGS = (
    "Findings: what the session shows on this topic, with the evidence. ▸ is a fold: click it, or press z."
)

# From a position in a trial's output, with so many rows in view, to another.
Step = Callable[[Trial, Position, int], Position]


class Tabs(SessionPane):
    DRAWS_IN_THREAD = True

    class Scrolled(Message):
        pass

    def __init__(self, pager: Pager) -> None:
        super().__init__(id="tabs", classes="joins-below")
        self._pager = pager
        # Only the drawing thread changes the position, by the steps that keys have left for it.
        self._position = Position()
        self._steps: list[Step] = []
        self._drawn_sizes: dict[str, int] = {}
        self._has_more = False
        self._folds = Folds()
        self._reading = threading.Lock()

    @property
    def search_text(self) -> str:
        return self._position.query

    def set_state(self, state: ViewState) -> None:
        before = self.state
        is_other_trial = before is None or _number(before) != _number(state)
        if is_other_trial:
            self._steps = [lambda _trial, position, _rows: Position(query=position.query)]
        if is_other_trial or (before and before.tab != state.tab):
            self.top = self.left = 0
        self.about = _ABOUT.get(state.tab, _ABOUT_FINDINGS)
        super().set_state(state)

    def redraw_if_grown(self) -> None:
        """Output that is no heartbeat changes no snapshot."""
        trial = self.state.trial if self.state and self.state.tab == "Output" else None
        if trial and self._pager.sizes(trial) != self._drawn_sizes:
            self.redraw()

    def close(self) -> None:
        """Once this returns, no stream is being read."""
        with self._reading:
            self.state = None

    def drawing(self) -> Drawing | None:
        return partial(self._draw, self.state) if self.state else None

    def go_to(self, target: JumpTarget) -> None:
        self._step(lambda _trial, position, rows: self._pager.at_target(target, position, rows))

    def search(self, text: str) -> None:
        self._step(lambda _trial, position, _rows: replace(position, query=text, marked=None, remark=""))
        self.find(False)

    def follow(self) -> None:
        self._step(lambda _trial, position, _rows: Position(position.stream, query=position.query))

    def find(self, backwards: bool) -> None:
        self._step(lambda trial, position, rows: self._pager.found(trial, position, backwards, rows))

    def next_stream(self) -> None:
        self._step(lambda trial, position, _rows: self._pager.next_stream(trial, position))

    def action_stream(self, index: int) -> None:
        self._step(lambda _trial, position, _rows: Position(STREAM_ORDER[index], query=position.query))

    def action_fold(self, number: int) -> None:
        self._folds = replace(self._folds, clicked=self._folds.clicked ^ {number})
        self.redraw()

    def action_unfold(self) -> None:
        self._folds = Folds(not self._folds.everything)
        self.redraw()

    def action_move(self, lines: int) -> None:
        self.post_message(self.Scrolled())
        if self.state and self.state.tab == "Output":
            self._step(lambda trial, position, rows: self._pager.moved(trial, position, lines, rows))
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

    def _draw(self, state: ViewState, width: int, height: int) -> Page:
        if state.tab == "Output":
            page = self._draw_output(state, width, height)
        elif state.tab in TABS:
            findings = block_lines(state.topics.get(state.tab, ()), width, None, self._folds)
            page = Page(stacked(findings, self._own_lines(state, width)))
        elif state.tab in state.topics:
            page = Page(block_lines(state.topics[state.tab], width, height, self._folds))
        else:
            page = Page(paragraph(awaited_topics(state.session.plan).get(state.tab, ""), width, "dim"))
        return replace(page, title=_titles(state, width))

    def _own_lines(self, state: ViewState, width: int) -> list[Line]:
        if state.tab == "Stack":
            return stack.stack(state, width)
        # Imported late, as the first screen seldom needs the report's sections.
        from triage.console.views.trial.sections import PARTS

        return block_lines(under_subheadings(PARTS[state.tab](state)), width, None, self._folds)

    def _draw_output(self, state: ViewState, width: int, height: int) -> Page:
        with self._reading:
            trial, steps = state.trial, self._steps
            if trial is None or self.state is None:
                return Page(paragraph("What a trial writes is shown here as it comes.", width, "dim"))
            # Steps that were left for a newer state are for its trial, which may be another.
            while steps and _number(self.state) == trial.number:
                self._position = steps.pop(0)(trial, self._position, output.text_rows(height))
            self._drawn_sizes = self._pager.sizes(trial)
            self._has_more = self._pager.index_more(trial, self._position)
            return output.output(self._pager, trial, self._position, not self._has_more, width, height)


def _number(state: ViewState) -> int | None:
    return state.trial.number if state.trial else None


def _titles(state: ViewState, width: int) -> Line:
    """Name the tabs. Where they do not fit, those that are not shown get shorter, the usual ones first."""
    for usual, topic in ((None, None), (3, None), (3, 3), (0, None), (0, 3), (0, 0)):
        line: list[Span] = []
        for position, tab in enumerate(state.tabs):
            key, action = min(position + 1, 9), f"screen.tab({position})"
            if tab == state.tab:
                line.append(Span(f" {key} {tab} ", "chip", action))
            else:
                name = tab[: usual if tab in TABS else topic]
                line += [Span(f" {key}", "key", action), Span(name and f" {name} ", "dim", action)]
            line.append(Span(" " * (width >= 100)))
        if width_of(line) <= width - 2:
            break
    return line
