"""The session screen: it asks for snapshots of a session, and sends requests to its recorder."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from textual import work

from triage.analysis.answer.summary import Summary
from triage.console import keys
from triage.console.screens.dialogs import Question
from triage.console.screens.next_steps import NextStepActions
from triage.console.screens.sharing import SharingActions
from triage.console.view_state import Selection, ViewState, should_ring
from triage.console.views.overview import status
from triage.model.requests import Request
from triage.session.reader import Reader
from triage.text.errors import UserError

_FIRST_PAINT_SECONDS = 0.5


class SessionScreen(NextStepActions, SharingActions):
    BINDINGS = keys.bindings(*keys.SESSION_GROUPS)

    def __init__(
        self, reader: Reader, sessions: Path, closes_reader: bool = False, junit: str | None = None
    ) -> None:
        """`junit` is a file to write each time that the session ends."""
        super().__init__(reader, sessions)
        self._reader, self._closes_reader = reader, closes_reader
        self._junit = junit
        self._leaves_when_ended = False

    def on_mount(self) -> None:
        self._poll()

    def on_screen_resume(self) -> None:
        self._set_title()

    def on_unmount(self) -> None:
        self.poller.close()
        self._tabs.close()
        if self._closes_reader:
            self._reader.close()

    def key_groups(self) -> Sequence[keys.Group]:
        if not self.has_state:
            return [keys.EVERYWHERE]
        state = self.state
        steers_trials = state.steerable and not state.is_attached
        applies = {
            keys.LOOKING: state.steerable and state.is_attached,
            keys.ARMS: steers_trials and not state.is_search,
            keys.STEERING: steers_trials,
            keys.NEXT_STEPS: state.steerable or bool(state.next_commands),
            keys.CHART: not state.is_search,
        }
        return [group for group in (keys.LOOKING, *keys.SESSION_GROUPS) if applies.get(group, True)]

    def is_in_bar(self, key: keys.Key) -> bool:
        """The bar is short, so it leaves out the keys that would do nothing now."""
        if not self.has_state:
            return bool(key.label)
        state = self.state
        if key in keys.CHART.keys and (not state.has_chart or self.has_class("-topic", "-short")):
            return False
        has_arms = len(state.session.plan.arms) > 1
        is_useful = {
            "toggle_arm": has_arms,
            "alternate": has_arms and (state.live or state.session.schedule.pinned is not None),
            "rerun": not (state.live and state.is_attached),
            "stop": state.live,
            "hung": state.live
            and any(trial.silent_since or trial.open_stall for trial in state.session.running_trials),
            "dump": state.runs_trials,
            "hold": state.runs_trials or state.awaits_release,
            "next_step(0)": state.steerable and bool(state.next_commands),
            "investigate": state.steerable
            and not (state.live or state.is_attached)
            and bool(state.failing_trial),
        }
        return bool(key.label) and is_useful.get(key.action, True)

    def check_action(self, action: str, _parameters: tuple[object, ...]) -> bool:
        if not self.has_state:
            return action in ("help", "leave", "back", "launcher")
        # A search chooses its own arms, and has no chart.
        return not (self.state.is_search and action in keys.actions_of(keys.ARMS, keys.CHART))

    def action_launcher(self) -> None:
        self.console.show_launcher(self.sessions)

    def action_leave(self) -> None:
        if not self.has_state or self.state.session.state != "recording" or self._leaves_when_ended:
            self.app.exit()
            return
        state = self.state
        stop = "Stop looking; the job goes on" if state.is_attached else "Stop the trial and the plan"
        answers = [("l", "Let the look finish" if state.is_attached else "Leave it running"), ("s", stop)]
        text = f"The session is still recording. `triage open {state.session.path}` comes back to it."
        self.console.open_screen(Question("Quit", text, answers), self._quit)

    def _quit(self, answer: int | None) -> None:
        if answer == 1 and self.state.live:
            self._leaves_when_ended = True
            self.tell("The console closes once the recording has stopped; q leaves at once.")
            self.send(Request("stop"))
        elif answer is not None:
            self.app.exit()

    @work
    async def _poll(self) -> None:
        try:
            while summary := await asyncio.to_thread(self.poller.next):
                is_first = not self.has_state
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
        before = self.state if self.has_state else None
        now = self.console.clock()
        if before and before.summary is summary and (not before.live or int(now) == int(before.now)):
            self._tabs.redraw_if_grown()
            return
        selection = before.selection if before else Selection()
        state = ViewState(summary, selection, now, self.poller.next_commands)
        self.show_state(state)
        if should_ring(before, state):
            self.app.bell()
        if self._junit and not state.live and (before is None or before.live):
            self.write_junit(self._junit)
        self._set_title()
        if self._leaves_when_ended and not state.live:
            self.app.exit()

    def _set_title(self) -> None:
        if self.has_state and self.is_current:
            self.console.set_terminal_title(status.terminal_title(self.state))
