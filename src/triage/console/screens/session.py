"""The session screen: it asks for snapshots, hands each to its panes, and holds what the user has chosen."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from textual import work
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from triage.analysis.summary import Summary
from triage.console import keys
from triage.console.jump_targets import TargetKind, next_target
from triage.console.pager import Pager
from triage.console.poller import Poller
from triage.console.screens.dialogs import Prompt, Question
from triage.console.screens.sharing import SharingActions
from triage.console.screens.steering import SteeringActions
from triage.console.styled_text import Page
from triage.console.view_state import Selection, Tab, ViewState, should_ring
from triage.console.views import arms, digests, status, workers
from triage.console.widgets.box import Box
from triage.console.widgets.chart import Chart
from triage.console.widgets.pane import Pane
from triage.console.widgets.session_pane import SessionPane, TrialList, ViewPane
from triage.console.widgets.tabs import Tabs
from triage.model.requests import Request
from triage.session.reader import Reader
from triage.text.errors import UserError

_FIRST_PAINT_SECONDS = 0.5


class SessionScreen(SteeringActions, SharingActions):
    BINDINGS = keys.bindings(*keys.SESSION_GROUPS)
    AUTO_FOCUS = "#trials"
    ALLOW_IN_MAXIMIZED_VIEW = "#top-bar, #key-bar, #situation"
    DEFAULT_CSS = """
    SessionScreen {
        #conclusion, #situation { height: auto; }
        #workers { height: auto; display: none; }
        &.-workers #workers { display: block; }
        &.-only-workers #workers { height: 1fr; }
        &.-only-workers #upper, &.-only-workers #tabs { display: none; }
        &.-only-workers.-short #conclusion, &.-only-workers.-short #situation { max-height: 2; }
        #upper { height: 2fr; }
        #tabs { height: 1fr; }
        #left { width: 38; }
        #arms, #digests { height: auto; max-height: 50%; }
        #trials, #chart { height: 1fr; }
        &.-wide #left { width: 56; }
        &.-tall #upper { height: 9fr; }
        &.-tall #tabs { height: 7fr; }
        Pane.-maximized { height: 1fr !important; max-height: 100% !important; }
        &.-maximized-view { hatch: none; }
    }
    """

    def __init__(self, reader: Reader, sessions: Path, closes_reader: bool = False) -> None:
        super().__init__()
        self.state: ViewState | None = None
        self._reader, self._closes_reader = reader, closes_reader
        self._sessions = sessions
        self.poller = Poller(reader)
        self._tabs, self._chart = Tabs(Pager(reader.stream)), Chart()
        self._keys = Pane(self.key_bar, id="key-bar", framed=False)
        self._panes: list[SessionPane] = []
        self._sending = asyncio.Lock()
        self._leaves_when_ended = False
        # None until the user has chosen.
        self._wants_workers: bool | None = None

    def compose(self) -> ComposeResult:
        yield ViewPane(status.header, "top-bar", framed=False)
        yield ViewPane(status.conclusion, "conclusion", framed=False)
        yield ViewPane(workers.workers, "workers", about=workers.ABOUT)
        with Horizontal(id="upper"):
            with Vertical(id="left"):
                yield ViewPane(self._by_height(arms.arms), "arms", classes="joins-below", about=arms.ABOUT)
                yield TrialList()
            with Vertical():
                yield self._chart
                history = self._by_height(digests.digests)
                yield ViewPane(history, "digests", classes="joins-above", about=digests.ABOUT)
        yield ViewPane(status.situation, "situation", framed=False)
        yield self._tabs
        yield self._keys

    def on_mount(self) -> None:
        self._panes = list(self.query(SessionPane))
        self._poll()

    def on_unmount(self) -> None:
        self.poller.close()
        self._tabs.close()
        if self._closes_reader:
            self._reader.close()

    def key_groups(self) -> Sequence[keys.Group]:
        is_steerable = self.state is not None and self.state.steerable
        return [group for group in keys.SESSION_GROUPS if is_steerable or group is not keys.STEERING]

    def action_select(self, number: int) -> None:
        """Selecting the running trial goes back to following."""
        if state := self.state:
            follows = state.live and number == (state.session.running or state.session.trials[-1]).number
            self._select(replace(state.selection, trial=None if follows else number, target=None))

    def action_workers(self) -> None:
        if self.state and workers.shown_workers(self.state.session):
            self._wants_workers = not self.has_class("-workers")
            self._lay_out_workers()
        else:
            self.tell("This session has one worker. --devices, --jobs and --slurm give more.")

    def on_resize(self) -> None:
        self._lay_out_workers()

    def _lay_out_workers(self) -> None:
        """They show while the session is live. Many take the place of the other panes."""
        state = self.state
        count = len(workers.shown_workers(state.session)) if state else 0
        is_wanted = bool(state and state.live) if self._wants_workers is None else self._wants_workers
        is_shown = is_wanted and count > 0
        fills_screen = workers.rows_needed(count, self.size.width - Box.columns) > self.size.height // 6
        classes = {"-workers": is_shown, "-only-workers": is_shown and fills_screen}
        if any(self.has_class(name) != is_set for name, is_set in classes.items()):
            self.update_classes(classes)
            self.call_after_refresh(self._redraw_panes)

    def _redraw_panes(self) -> None:
        for pane in self._panes:
            pane.redraw()

    def action_step_trial(self, steps: int) -> None:
        if self.state and self.state.trial:
            trials = self.state.session.trials
            position = trials.index(self.state.trial) + steps
            self.action_select(trials[max(min(position, len(trials) - 1), 0)].number)

    def on_trial_list_stepped(self, event: TrialList.Stepped) -> None:
        self.action_step_trial(event.trials)

    def on_tabs_scrolled(self) -> None:
        self._stay_on_trial()

    def action_next_failure(self) -> None:
        if self.state and (selected := self.state.trial):
            failed = [trial.number for trial in self.state.session.trials if trial.failed]
            if failed:
                self.action_select(next((number for number in failed if number > selected.number), failed[0]))
            else:
                self.tell("No trial has failed.")

    def action_follow(self) -> None:
        self._select(Selection())
        self._tabs.follow()
        self.action_whole()

    def action_tab(self, tab: Tab) -> None:
        if self.state:
            self._select(replace(self.state.selection, tab=tab))
        if self.has_class("-only-workers"):
            self.action_workers()
        if self.maximized and self.maximized is not self._tabs:
            self.maximize(self._tabs, container=False)
        self.set_focus(self._tabs)

    def action_next_case(self) -> None:
        if (state := self.state) and len(state.cases) > 1:
            following = state.cases[(state.cases.index(state.case) + 1) % len(state.cases)]
            self._select(replace(state.selection, case=following, target=None))
        else:
            self.tell('This trial has no other case or rank. Iterations name theirs with "case" or "rank".')

    def action_jump(self, kind: TargetKind) -> None:
        if not (state := self.state) or not state.trial:
            return
        if target := next_target(kind, state.session.trials, state.trial.number, state.selection.target):
            self._select(Selection(target.trial, target.case, "Output", target))
            self._tabs.go_to(target)
        else:
            self.tell(f"No {kind} in this session.")

    def action_zoom(self, factor: float) -> None:
        self._chart.action_zoom(factor)

    def action_pan(self, direction: int) -> None:
        self._chart.action_sideways(direction)

    def action_whole(self) -> None:
        self._chart.change(window=None)

    def action_log_scale(self) -> None:
        self._chart.change(log=not self._chart.view.log)

    def action_histogram(self) -> None:
        self._chart.change(histogram=not self._chart.view.histogram)

    def action_find(self, backwards: bool) -> None:
        self.action_tab("Output")
        self._tabs.find(backwards)

    def action_next_stream(self) -> None:
        self.action_tab("Output")
        self._tabs.next_stream()

    def action_search(self) -> None:
        def search(text: str | None) -> None:
            if text is not None:
                self._stay_on_trial()
                self._tabs.search(text)

        self.action_tab("Output")
        hint = "Plain text, in any case. n and N go to the next match and the one before."
        self.console.open_screen(Prompt("Search the output", hint, str, self._tabs.search_text), search)

    def action_launcher(self) -> None:
        self.console.show_launcher(self._sessions)

    def action_leave(self) -> None:
        state = self.state
        if state is None or state.session.state != "recording" or self._leaves_when_ended:
            self.app.exit()
            return
        answers = [("l", "Leave it running"), ("s", "Stop the trial and the plan")]
        text = f"The session is still recording. `triage open {state.session.path}` comes back to it."
        self.console.open_screen(Question("Quit", text, answers), self._quit)

    def _quit(self, answer: int | None) -> None:
        if answer == 1 and self.state and self.state.live:
            self._leaves_when_ended = True
            self.tell("Stopping. The console closes once the trial is gone; q leaves at once.")
            self.send(Request("stop"))
        elif answer is not None:
            self.app.exit()

    def send(self, request: Request) -> None:
        if (state := self.state) and request.action == "dump":
            is_running = state.trial in state.session.running_trials
            self._select(Selection(state.selection.trial if is_running else None, tab="Stack"))
        elif state and request.action == "toggle":
            self._select(Selection(tab=state.selection.tab))
        self._submit(request)

    @work
    async def _submit(self, request: Request) -> None:
        try:
            # One at a time, so that requests arrive in the order of their keys.
            async with self._sending:
                await asyncio.to_thread(self.poller.submit, request)
        except (UserError, OSError) as error:
            self.show_error(str(error))

    @work
    async def _poll(self) -> None:
        try:
            while summary := await asyncio.to_thread(self.poller.next):
                is_first = self.state is None
                self._show_summary(summary)
                if is_first:
                    await self._painted()
        except (UserError, OSError) as error:
            self.show_error(f"Reading stopped: {error}")

    async def _painted(self) -> None:
        """The first screen of a big file does not share the processor with the reading of the rest."""
        painted = asyncio.Event()
        drawings = (pane.worker.wait() for pane in self._panes if pane.worker)
        await asyncio.gather(*drawings, return_exceptions=True)
        self.call_after_refresh(painted.set)
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(painted.wait(), _FIRST_PAINT_SECONDS)

    def _show_summary(self, summary: Summary) -> None:
        before, now = self.state, self.console.clock()
        if before and before.summary is summary and (not before.live or int(now) == int(before.now)):
            self._tabs.redraw_if_grown()
            return
        self.state = state = ViewState(summary, before.selection if before else Selection(), now)
        self._lay_out_workers()
        is_only_later = before is not None and before.summary is summary
        for pane in self._panes:
            if not is_only_later or pane.id in ("top-bar", "situation", "trials"):
                pane.set_state(state)
        if is_only_later:
            self._tabs.redraw_if_grown()
        if before is None:
            self._keys.redraw()
        if should_ring(before, state):
            self.app.bell()
        self.console.set_terminal_title(status.terminal_title(state))
        if self._leaves_when_ended and not state.live:
            self.app.exit()

    def _stay_on_trial(self) -> None:
        """What the user is reading must not go when the next trial starts."""
        if self.state and self.state.trial:
            self._select(replace(self.state.selection, trial=self.state.trial.number))

    def _select(self, selection: Selection) -> None:
        if self.state and selection != self.state.selection:
            self.state = replace(self.state, selection=selection)
            for pane in self._panes:
                pane.set_state(self.state)

    def _by_height(
        self, view: Callable[[ViewState, bool, int, int], Page]
    ) -> Callable[[ViewState, int, int], Page]:
        """A large screen has room for a second line per arm."""
        return lambda state, width, height: view(state, self.has_class("-tall", "-wide"), width, height)
