"""The panes of the session screen, and which of them have room."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from triage.console.pager import Pager
from triage.console.poller import Poller
from triage.console.screens.base import KeyedScreen
from triage.console.styled_text import Page
from triage.console.view_state import TABS, ViewState
from triage.console.views.overview import arms, digests, search, status, workers
from triage.console.widgets.pane import Box, Pane
from triage.console.widgets.session_pane import LatencyChart, SessionPane, TrialList, ViewPane
from triage.console.widgets.tabs import Tabs
from triage.session.reader import Reader

_SHOWING_THE_TIME = ("top-bar", "situation", "trials")
_CHART_ROWS = 8


class SessionLayout(KeyedScreen):
    # Set by the first snapshot. Until then, `check_action` turns off the keys that need it.
    state: ViewState

    AUTO_FOCUS = "#trials"
    ALLOW_IN_MAXIMIZED_VIEW = "#top-bar, #conclusion, #key-bar, #situation"
    DEFAULT_CSS = """
    SessionLayout {
        #conclusion, #next-steps, #situation { height: auto; }
        #upper { height: 2fr; }
        #tabs { height: 1fr; }
        #left { width: 38; }
        #arms, #digests { height: auto; max-height: 50%; }
        #trials, #chart, #search { height: 1fr; }
        &.-wide #left { width: 56; }
        &.-tall #upper { height: 9fr; }
        &.-tall #tabs { height: 7fr; }

        #workers { height: auto; display: none; }
        &.-workers #workers { display: block; }
        &.-only-workers #workers { height: 1fr; }
        &.-only-workers #upper, &.-only-workers #tabs { display: none; }
        &.-only-workers.-short #situation { max-height: 2; }

        #search { display: none; }
        &.-search #search { display: block; }
        &.-search #arms, &.-search #chart, &.-search #digests, &.-search.-narrow #left { display: none; }

        &.-no-left #left, &.-no-digests #digests, &.-no-chart #chart, &.-no-arms #arms { display: none; }
        &.-no-chart #digests { height: 1fr; max-height: 100%; }
        &.-no-right #right, &.-no-left.-no-right #upper { display: none; }
        &.-no-right #upper #left { width: 1fr; }
        &.-stack.-short #upper { height: 1fr; }
        &.-topic.-short #upper { display: none; }
        &.-topic.-tall #tabs { height: 18fr; }

        Pane.-maximized { height: 1fr !important; max-height: 100% !important; }
        &.-maximized-view { hatch: none; }
    }
    """

    def __init__(self, reader: Reader, sessions: Path) -> None:
        super().__init__()
        self.poller, self.sessions = Poller(reader), sessions
        self._sending = asyncio.Lock()
        self.has_state = False
        self._tabs, self._chart = Tabs(Pager(reader.stream)), LatencyChart()
        self._keys = Pane(self.key_bar, id="key-bar", framed=False)
        self._panes: list[SessionPane] = []
        # None until the user has chosen.
        self._wants_workers: bool | None = None

    def compose(self) -> ComposeResult:
        yield ViewPane(status.header, "top-bar", framed=False)
        yield ViewPane(status.conclusion, "conclusion", framed=False)
        yield ViewPane(self._by_height(status.next_steps), "next-steps", framed=False)
        yield ViewPane(workers.workers, "workers", about=workers.ABOUT)
        with Horizontal(id="upper"):
            with Vertical(id="left"):
                yield ViewPane(self._by_height(arms.arms), "arms", classes="joins-below", about=arms.ABOUT)
                yield TrialList()
            with Vertical(id="right"):
                yield ViewPane(search.search, "search", about=search.ABOUT)
                yield self._chart
                history = self._by_height(digests.digests)
                yield ViewPane(history, "digests", classes="joins-above", about=digests.ABOUT)
        yield ViewPane(status.situation, "situation", framed=False)
        yield self._tabs
        yield self._keys

    def on_mount(self) -> None:
        self._panes = list(self.query(SessionPane))

    def on_resize(self) -> None:
        if self.has_state:
            self._lay_out()
        self.call_after_refresh(self._focus_a_shown_pane)

    def action_workers(self) -> None:
        if workers.shown_workers(self.state.session):
            self._wants_workers = not self.has_class("-workers")
            self._lay_out()
        else:
            self.tell("This session has one worker. --devices, --jobs and --slurm give more.")

    def show_state(self, state: ViewState) -> None:
        before = self.state if self.has_state else None
        self.state, self.has_state = state, True
        self._lay_out()
        is_only_later = before and before.summary is state.summary and before.selection == state.selection
        for pane in self._panes:
            if not is_only_later or pane.id in _SHOWING_THE_TIME:
                pane.set_state(state)
        if is_only_later:
            self._tabs.redraw_if_grown()
        if before is None or before.summary is not state.summary:
            self._keys.redraw()

    def _lay_out(self) -> None:
        state = self.state
        # On a small screen the next steps need their rows more than digests that have not changed do.
        is_crowded = bool(state.next_commands) and self.has_class("-short")
        has_digests = digests.are_checked(state) and (digests.have_changed(state) or not is_crowded)
        has_stack = state.tab == "Stack" and state.trial and any(look.stacks for look in state.trial.evidence)
        is_single = len(state.session.trials) == len(state.arms) == 1 and not state.live
        has_arms = not (is_single or state.is_attached)
        # The reason says all that a list of one trial would.
        has_left = (has_arms or len(state.session.trials) > 1) and not state.runs_experiments
        has_right = state.is_search or state.has_chart or has_digests
        classes = {
            **self._worker_classes(state),
            "-search": state.is_search,
            "-topic": state.tab not in TABS and not state.runs_experiments,
            "-stack": bool(has_stack) and not state.live and not state.is_search,
            "-no-digests": not has_digests,
            "-no-chart": not state.has_chart,
            "-no-arms": not has_arms,
            "-no-left": not has_left,
            "-no-right": not has_right,
        }
        self.query_one("#upper").styles.max_height = self._most_upper_rows(state, has_arms, has_right)
        if any(self.has_class(name) != is_set for name, is_set in classes.items()):
            self.update_classes(classes)
            self._chart.set_class(not classes["-no-digests"], "joins-below")
            self.query_one("#digests").set_class(state.has_chart, "joins-above")
            self.query_one(TrialList).set_class(has_arms and not state.is_search, "joins-above")
            self.call_after_refresh(self._redraw_panes)

    def _most_upper_rows(self, state: ViewState, has_arms: bool, has_right: bool) -> int | None:
        """Return the rows that the upper panes can fill, if they have little to show."""
        if state.runs_experiments:
            return len(search.search(state, max(self.size.width - Box.columns, 1), 0).lines) + 2
        if state.is_search or (state.live and (has_arms or has_right)):
            return None
        lists = len(state.session.trials) + 2 + (2 * len(state.arms) + 2 if has_arms else 0)
        return max(lists, _CHART_ROWS * (2 if self.has_class("-tall") else 1)) if has_right else lists

    def _worker_classes(self, state: ViewState) -> dict[str, bool]:
        """Many take the place of the other panes. Unasked, they do that only while a plain plan runs."""
        count = len(workers.shown_workers(state.session))
        fills_screen = workers.rows_needed(count, self.size.width - Box.columns) > self.size.height // 6
        if self._wants_workers is not None:
            is_wanted = self._wants_workers
        elif state.live:
            is_wanted = not (state.is_search and fills_screen)
        else:
            is_wanted = any(card.odd for card in state.summary.cards.cards) and not fills_screen
        is_shown = is_wanted and count > 0
        return {"-workers": is_shown, "-only-workers": is_shown and fills_screen}

    def _redraw_panes(self) -> None:
        for pane in (*self._panes, self._keys):
            pane.redraw()
        self._focus_a_shown_pane()

    def _focus_a_shown_pane(self) -> None:
        if self.focused not in (shown := self.focus_chain) and shown:
            self.set_focus(shown[0])

    def _by_height(
        self, view: Callable[[ViewState, bool, int, int], Page]
    ) -> Callable[[ViewState, int, int], Page]:
        """A large screen has room for a second line per arm, and for long commands."""
        return lambda state, width, height: view(state, self.has_class("-tall", "-wide"), width, height)
