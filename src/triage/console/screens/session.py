"""The session screen: it asks for snapshots, hands each to its panes, and holds what the user has chosen."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from triage.analysis.summary import Summary
from triage.console import keys
from triage.console.alarms import should_ring
from triage.console.jump_targets import Moment, TargetKind, next_moment
from triage.console.pager import Output
from triage.console.poller import Watcher
from triage.console.screens.base import KeyedScreen
from triage.console.screens.dialogs import Answer, Prompt, Question
from triage.console.screens.sharing import Sharing
from triage.console.screens.steering import Steering
from triage.console.styled_text import Page
from triage.console.view_state import Choice, Look, Tab
from triage.console.views import arms, digests, status
from triage.console.widgets.chart import Chart
from triage.console.widgets.pane import Pane
from triage.console.widgets.session_pane import SessionPane, TrialList, ViewPane
from triage.console.widgets.tabs import Tabs
from triage.model.requests import Request
from triage.session.reader import Reader
from triage.text.errors import UserError

_FIRST_PAINT_SECONDS = 0.5


class SessionScreen(KeyedScreen):
    BINDINGS = keys.bindings(*keys.SESSION_GROUPS)
    AUTO_FOCUS = "#trials"
    ALLOW_IN_MAXIMIZED_VIEW = "#top-bar, #key-bar, #situation"
    DEFAULT_CSS = """
    SessionScreen {
        #conclusion, #situation { height: auto; }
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
        self.look: Look | None = None
        self._reader, self._closes_reader = reader, closes_reader
        self._sessions = sessions
        self._watcher = Watcher(reader)
        self._tabs, self._chart = Tabs(Output(reader.stream)), Chart()
        self._keys = Pane(self.key_bar, id="key-bar", framed=False)
        self._panes: list[SessionPane] = []
        self._sending = asyncio.Lock()
        self._leaves_when_ended = False

    def compose(self) -> ComposeResult:
        yield ViewPane(status.header, "top-bar", framed=False)
        yield ViewPane(status.conclusion, "conclusion", framed=False)
        with Horizontal(id="upper"):
            with Vertical(id="left"):
                yield ViewPane(self._by_height(arms.arms), "arms", "joins-below", about=arms.ABOUT)
                yield TrialList()
            with Vertical():
                yield self._chart
                yield ViewPane(
                    self._by_height(digests.digests), "digests", "joins-above", about=digests.ABOUT
                )
        yield ViewPane(status.situation, "situation", framed=False)
        yield self._tabs
        yield self._keys

    def on_mount(self) -> None:
        self._panes = list(self.query(SessionPane))
        self.run_worker(self._watch(), description="watch")

    def on_unmount(self) -> None:
        self._watcher.close()
        self._tabs.close()
        if self._closes_reader:
            self._reader.close()

    def key_groups(self) -> Sequence[keys.Group]:
        is_steerable = self.look is not None and self.look.steerable
        return [group for group in keys.SESSION_GROUPS if is_steerable or group is not keys.STEERING]

    def action_steer(self, name: str) -> None:
        if self.look and not self.look.steerable:
            remedy = (
                "`triage rerun` runs its plan here"
                if self.look.session.kind == "bundle"
                else "use `triage run`"
            )
            self.tell(f"Only a session folder can be steered; {remedy}.")
        elif self.look:
            getattr(Steering(self, self.look, self._send), name)()

    def action_select(self, number: int) -> None:
        """Selecting the running trial goes back to following."""
        if look := self.look:
            follows = look.live and number == look.session.trials[-1].number
            self._choose(replace(look.choice, trial=None if follows else number, moment=None))

    def action_step_trial(self, steps: int) -> None:
        if self.look and self.look.trial:
            trials = self.look.session.trials
            self.action_select(
                trials[max(min(trials.index(self.look.trial) + steps, len(trials) - 1), 0)].number
            )

    def on_trial_list_stepped(self, event: TrialList.Stepped) -> None:
        self.action_step_trial(event.trials)

    def on_tabs_scrolled(self) -> None:
        self._stay_on_trial()

    def action_next_failure(self) -> None:
        if self.look and (selected := self.look.trial):
            failed = [trial.number for trial in self.look.session.trials if trial.failed]
            if failed:
                self.action_select(next((number for number in failed if number > selected.number), failed[0]))
            else:
                self.tell("No trial has failed.")

    def action_follow(self) -> None:
        self._choose(Choice())
        self._tabs.follow()
        self._chart.action_whole()

    def action_tab(self, tab: Tab) -> None:
        if self.look:
            self._choose(replace(self.look.choice, tab=tab))
        if self.maximized and self.maximized is not self._tabs:
            self.maximize(self._tabs, container=False)
        self.set_focus(self._tabs)

    def action_next_case(self) -> None:
        if (look := self.look) and len(look.cases) > 1:
            following = look.cases[(look.cases.index(look.case) + 1) % len(look.cases)]
            self._choose(replace(look.choice, case=following, moment=None))
        else:
            self.tell('This trial has no other case or rank. Iterations name theirs with "case" or "rank".')

    def action_jump(self, kind: TargetKind) -> None:
        def arrive(moment: Moment | None) -> None:
            if moment:
                self._choose(Choice(moment.trial, moment.case, "Output", moment))
                self._tabs.go_to(moment)
            else:
                self.tell(f"No {kind} in this session.")

        if (look := self.look) and look.trial:
            arrive(next_moment(kind, look.session.trials, look.trial.number, look.choice.moment))

    async def action_chart(self, action: str) -> None:
        await self._chart.run_action(action)

    async def action_output(self, action: str) -> None:
        self.action_tab("Output")
        await self._tabs.run_action(action)

    def action_search(self) -> None:
        def search(text: str | None) -> None:
            if text is not None:
                self._stay_on_trial()
                self._tabs.search(text)

        self.action_tab("Output")
        hint = "Plain text, in any case. n and N go to the next match and the one before."
        self.console.open_screen(Prompt("Search the output", hint, str, self._tabs.search_text), search)

    def action_share(self, what: str) -> None:
        if self.look:
            getattr(Sharing(self, self.look, self._watcher), what)()

    def action_launcher(self) -> None:
        from triage.console.screens.launcher import LauncherScreen

        if any(isinstance(screen, LauncherScreen) for screen in self.app.screen_stack):
            self.dismiss()
        else:
            self.app.push_screen(LauncherScreen(self._sessions))

    def action_leave(self) -> None:
        look = self.look
        if look is None or look.session.state != "recording" or self._leaves_when_ended:
            self.app.exit()
            return
        answers = [Answer(False, "Leave it running", "l"), Answer(True, "Stop the trial and the plan", "s")]
        text = f"The session is still recording. `triage open {look.session.path}` comes back to it."
        self.console.open_screen(Question("Quit", text, answers), self._quit)

    def _quit(self, stops: bool | None) -> None:
        if stops and self.look and self.look.live:
            self._leaves_when_ended = True
            self.tell("Stopping. The console closes once the trial is gone; q leaves at once.")
            self._send(Request("stop"))
        elif stops is not None:
            self.app.exit()

    def _send(self, request: Request) -> None:
        async def send() -> None:
            # One at a time, so that requests arrive in the order of their keys.
            async with self._sending:
                await self.attempt(partial(self._watcher.submit, request))

        if self.look and request.action in ("dump", "toggle"):
            chosen = self.look.choice.tab
            self._choose(Choice(tab="Stack" if request.action == "dump" else chosen))
        self.run_worker(send(), group="background", description="request")

    async def _watch(self) -> None:
        try:
            while summary := await asyncio.to_thread(self._watcher.next):
                is_first = self.look is None
                self._take(summary)
                if is_first:
                    await self._painted()
        except (UserError, OSError) as error:
            self.refused(f"Reading stopped: {error}")

    async def _painted(self) -> None:
        """The first screen of a big file does not share the processor with the reading of the rest."""
        painted = asyncio.Event()
        await asyncio.gather(*(pane.errand.finished() for pane in self._panes if pane.errand))
        self.call_after_refresh(painted.set)
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(painted.wait(), _FIRST_PAINT_SECONDS)

    def _take(self, summary: Summary) -> None:
        before, now = self.look, self.console.clock()
        if before and before.summary is summary and (not before.live or int(now) == int(before.now)):
            self._tabs.catch_up()
            return
        self.look = look = Look(summary, before.choice if before else Choice(), now)
        is_only_later = before is not None and before.summary is summary
        for pane in self._panes:
            if not is_only_later or pane.id in ("top-bar", "situation", "trials"):
                pane.see(look)
        if is_only_later:
            self._tabs.catch_up()
        if before is None:
            self._keys.redraw()
        if should_ring(before, look):
            self.app.bell()
        self.console.set_terminal_title(status.terminal_title(look))
        if self._leaves_when_ended and not look.live:
            self.app.exit()

    def _stay_on_trial(self) -> None:
        """What the user is reading must not go when the next trial starts."""
        if self.look and self.look.trial:
            self._choose(replace(self.look.choice, trial=self.look.trial.number))

    def _choose(self, choice: Choice) -> None:
        if self.look and choice != self.look.choice:
            self.look = replace(self.look, choice=choice)
            for pane in self._panes:
                pane.see(self.look)

    def _by_height(self, view: Callable[[Look, bool, int, int], Page]) -> Callable[[Look, int, int], Page]:
        """A large screen has room for a second line per arm."""
        return lambda look, width, height: view(look, self.has_class("-tall", "-wide"), width, height)
