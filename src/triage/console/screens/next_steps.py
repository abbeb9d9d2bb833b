"""The keys that go on from a session: to a next step that its evidence suggests, or to a search."""

from functools import partial

from triage.console.screens.steering import SteeringActions
from triage.console.starting import StartPlace
from triage.model.next_step import NextStep
from triage.model.requests import Request
from triage.model.search_table import plain_searches

_NOT_FROM_A_BUNDLE = (
    "The console starts nothing from a bundle, which may be somebody else's. "
    "`triage rerun` shows its command, asks, and runs it here."
)


class NextStepActions(SteeringActions):
    def action_next_step(self, position: int) -> None:
        if not self._has_step(position):
            return
        step = self.state.next_commands[position]
        if not self.state.steerable:
            self.tell(_NOT_FROM_A_BUNDLE)
        elif step.command == "resume":
            self.tell("Going on.")
            self.send(Request("resume", number=step.more_trials))
        else:
            place = StartPlace(self.sessions, step.cwd, step.variables)
            start = partial(self.console.start_session, step.settings, place)
            self.run_job(f"Starting: {step.line}", start, lambda build: self.console.open_screen(build()))

    def action_copy_next_step(self, position: int) -> None:
        if self._has_step(position):
            self.copy(self.state.next_commands[position].line, "the command")

    def action_investigate(self) -> None:
        from triage.report.next_commands import inherited_variables, local_settings

        session, trial = self.state.session, self.state.failing_trial
        if session.kind == "bundle":
            self.tell(_NOT_FROM_A_BUNDLE)
        elif session.kind == "file":
            self.tell("A log has no command to run again.")
        elif trial is None:
            self.tell("A search needs a failure to look for, and no trial has failed.")
        else:
            kind = plain_searches()[-1]
            step = NextStep("", kind, arm=session.plan.arm(trial.arm), keeps_values=True)
            if settings := local_settings(session, step):
                place = StartPlace(self.sessions, session.plan.cwd, inherited_variables(session))
                self.console.show_form(settings, place)
            else:
                self.tell(f"This plan has no command line. Give its plan file to `triage {kind}`.")

    def _has_step(self, position: int) -> bool:
        if position < len(self.state.next_commands):
            return True
        if self.state.live:
            self.tell("A next step is suggested once the session has ended.")
        else:
            self.tell(f"The evidence suggests no {'other' if position else 'next'} step.")
        return False
