"""The keys that go on from a session: to a next step that its evidence suggests, or to a search."""

from functools import partial

from triage.console.screens.steering import SteeringActions
from triage.console.starting import StartPlace
from triage.console.view_state import ViewState
from triage.model.next_step import NextStep
from triage.model.requests import Request
from triage.model.search_table import plain_searches

_NOT_FROM_A_BUNDLE = (
    "The console starts nothing from a bundle, which may be somebody else's. "
    "`triage rerun` shows its command, asks, and runs it here."
)


class NextStepActions(SteeringActions):
    def action_next_step(self, position: int) -> None:
        if not (state := self.state) or not self._has_step(state, position):
            return
        step = state.next_commands[position]
        if not state.steerable:
            self.tell(_NOT_FROM_A_BUNDLE)
        elif step.command == "resume":
            self.tell("Going on.")
            self.send(Request("resume", number=step.more_trials))
        else:
            place = StartPlace(self.sessions, step.cwd, step.variables)
            start = partial(self.console.start_session, step.settings, place)
            self.run_job(f"Starting: {step.line}", start, lambda build: self.console.open_screen(build()))

    def action_copy_next_step(self, position: int) -> None:
        if self.state and self._has_step(self.state, position):
            self.copy(self.state.next_commands[position].line, "the command")

    def action_investigate(self) -> None:
        from triage.report.next_commands import inherited_variables, local_settings

        if (state := self.state) is None:
            return
        session, trial = state.session, state.failing_trial
        kind = plain_searches()[-1]
        if not state.steerable:
            self.tell(
                _NOT_FROM_A_BUNDLE if session.kind == "bundle" else "A log has no command to run again."
            )
        elif trial is None:
            self.tell("A search needs a failure to look for, and no trial has failed.")
        elif (
            settings := local_settings(
                session, NextStep("", kind, arm=session.plan.arm(trial.arm), keeps_values=True)
            )
        ) is None:
            self.tell(
                f"This plan cannot be written as a command line. Give its plan file to `triage {kind}`."
            )
        else:
            place = StartPlace(self.sessions, session.plan.cwd, inherited_variables(session))
            self.console.show_form(settings, place)

    def _has_step(self, state: ViewState, position: int) -> bool:
        if position >= len(state.next_commands):
            none = (
                "The evidence suggests no other step." if position else "The evidence suggests no next step."
            )
            self.tell("A next step is suggested once the session has ended." if state.live else none)
        return position < len(state.next_commands)
