"""The keys that steer a session. Each only leaves a request for the recorder."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from functools import partial

from textual import work

from triage.console.screens.dialogs import Prompt, Question
from triage.console.screens.viewing import ViewingActions
from triage.console.view_state import Selection, ViewState
from triage.model.plan import Plan
from triage.model.requests import Request
from triage.session.model import Trial
from triage.session.schedule_state import arms_with_value
from triage.text.errors import UserError
from triage.text.humanize import capitalised

_MOST_TRIALS = 1_000_000
_LONGEST_STALL = 1e9


def _if_steerable(action: Callable[[SteeringActions, ViewState], None]) -> Callable[[SteeringActions], None]:
    def guarded(screen: SteeringActions) -> None:
        if screen.state.steerable:
            action(screen, screen.state)
        elif screen.state.session.kind == "bundle":
            screen.tell("Only a session folder can be steered; `triage rerun` runs its plan here.")
        else:
            screen.tell("Only a session folder can be steered; use `triage run`.")

    return guarded


class SteeringActions(ViewingActions):
    @work
    async def send(self, request: Request) -> None:
        try:
            # One at a time, so that requests arrive in the order of their keys.
            async with self._sending:
                await asyncio.to_thread(self.poller.submit, request)
        except (UserError, OSError) as error:
            self.show_error(str(error))

    @_if_steerable
    def action_toggle_arm(self, state: ViewState) -> None:
        if len(state.session.plan.arms) < 2:
            self.tell("This plan has one arm. r runs it again.")
        else:
            self._switch(state, None)

    @_if_steerable
    def action_pick_arm(self, state: ViewState) -> None:
        arms = [arm.name for arm in state.session.plan.arms]
        answers = [(str(key) if key < 10 else "", arm) for key, arm in enumerate(arms, 1)]
        question = Question("Pick an arm", "A running trial is ended cleanly. The session stays on:", answers)
        self.console.open_screen(question, lambda at: None if at is None else self._switch(state, arms[at]))

    @_if_steerable
    def action_alternate(self, state: ViewState) -> None:
        if state.session.schedule.pinned or state.session.schedule.stopped:
            self._request(Request("alternate"), "Alternating again, from the next trial.")
        else:
            self.tell("The arms alternate already. t stays on one.")

    @_if_steerable
    def action_rerun(self, state: ViewState) -> None:
        arm = state.trial.arm if state.trial else state.session.plan.arms[0].name
        said = "Looking again." if state.is_attached else f"Added a trial of {state.label(arm)}."
        self._request(Request("rerun", arm=arm), said)

    @_if_steerable
    def action_stop(self, state: ViewState) -> None:
        if state.live:
            what = "the look. The job goes on" if state.is_attached else "the trial and the plan"
            self._request(Request("stop"), f"Stopping {what}.")
        else:
            self.tell("The look has ended." if state.is_attached else "Nothing is running.")

    @_if_steerable
    def action_hold(self, state: ViewState) -> None:
        if state.awaits_release:
            worker = state.waiting.worker if state.waiting else None
            self._request(Request("release", worker=worker), "Released.")
        elif state.session.plan.hold:
            self._request(Request("no-hold"), "Hold is off: a hung trial is stopped.")
        else:
            self._request(Request("hold"), "Hold is on: a hung trial stays alive until you press h.")

    @_if_steerable
    def action_dump(self, state: ViewState) -> None:
        if trial := _running_trial(state):
            selected = state.selection.trial if trial is state.trial else None
            self._select(Selection(selected, tab="Stack"))
            self.send(Request("dump", worker=trial.start.worker))
        else:
            self.tell("No trial is running, so there is no stack to dump.")

    @_if_steerable
    def action_hung(self, state: ViewState) -> None:
        trial = _running_trial(state)
        if trial is None:
            self.tell("No trial is running.")
        elif (wait := state.session.waits.get(trial.start.worker)) and wait.why == "device":
            self.tell("It waits for a lock, which is no hang. x stops it.")
        else:
            self._request(Request("hung", worker=trial.start.worker), f"Trial {trial.number} counts as hung.")

    @_if_steerable
    def action_pause(self, state: ViewState) -> None:
        if state.live and not state.session.schedule.paused:
            self._request(Request("pause"), "Pausing after this trial. p goes on.")
        elif state.session.search and state.session.search.status == "capped":
            self.tell("The search has reached its cap. e goes on with it, and R sets another cap.")
        elif state.session.ending and state.session.ending.why == "finished":
            ran_out = "The plan has run out. r adds a trial, and R raises the count."
            self.tell("The search has ended." if state.is_search else ran_out)
        else:
            self._request(Request("resume"), "Going on with the plan.")

    @_if_steerable
    def action_add_value(self, state: ViewState) -> None:
        factors = list(dict.fromkeys(name for arm in state.session.plan.arms for name in arm.factors))
        if factors:
            text = "NAME=value brings a new arm for each combination of the other factors."
            parse = partial(_new_value, state.session.plan, factors)
            self._prompt("Add a value", text, parse, f"{factors[0]}=")
        else:
            self.tell("This plan varies nothing. Start one with --vary NAME=a,b.")

    @_if_steerable
    def action_set_trials(self, state: ViewState) -> None:
        per_arm = "Trials per arm. Once the count has changed, only the sequential test can name a winner."
        text = "The most trials that the search may run in all." if state.is_search else per_arm
        self._prompt("Trial count", text, _trial_count, str(state.session.plan.trials))

    @_if_steerable
    def action_set_stall(self, state: ViewState) -> None:
        text = "Seconds without progress that make a stall. It applies to the running trial too."
        self._prompt("Stall allowance", text, _stall_allowance, f"{state.session.plan.stall:g}")

    @_if_steerable
    def action_note(self, state: ViewState) -> None:
        number = state.trial.number if state.trial else None
        heading = "Note on the session" if number is None else f"Note on trial {number}"
        self._prompt(heading, "It goes in the journal and the report.", partial(_note, number))

    def _switch(self, state: ViewState, arm: str | None) -> None:
        running, target = state.session.running_trials, state.label(arm) if arm else "the next arm"
        ended = f"trial {running[0].number}" if len(running) == 1 else f"{len(running)} trials"
        first = f"Ending {ended} cleanly, then staying" if running else "Staying"
        self._select(Selection(tab=self.state.selection.tab))
        self._request(Request("toggle", arm=arm), f"{first} on {target}. a alternates again.")

    def _prompt(self, heading: str, text: str, parse: Callable[[str], Request], value: str = "") -> None:
        def answered(request: Request | None) -> None:
            if request:
                self._request(request, capitalised(request.describe(self.state.is_search)))

        self.console.open_screen(Prompt(heading, text, parse, value), answered)

    def _request(self, request: Request, message: str) -> None:
        self.tell(message)
        self.send(request)


def _running_trial(state: ViewState) -> Trial | None:
    """Return the selected trial if it runs, else the one most worth a look."""
    if not state.live:
        return None
    return state.trial if state.trial and state.trial.end is None else state.session.running


def _new_value(plan: Plan, factors: list[str], text: str) -> Request:
    assignment = text.strip() if "=" in text else f"{factors[0]}={text.strip()}"
    name, _, value = assignment.partition("=")
    if name not in factors:
        raise UserError(f"This plan does not vary {name}. It varies {', '.join(factors)}.")
    if not arms_with_value(plan, assignment):
        raise UserError(f"{assignment} is an arm already." if value else f"Write a value after {name}=.")
    return Request("add-value", text=assignment)


def _trial_count(text: str) -> Request:
    number = _number(text)
    if not (1 <= number <= _MOST_TRIALS and number.is_integer()):
        raise UserError("Write a whole number from 1 to a million.")
    return Request("set-trials", number=number)


def _stall_allowance(text: str) -> Request:
    seconds = _number(text.strip().removesuffix("s"))
    if not 0 < seconds <= _LONGEST_STALL:
        raise UserError("Write a number of seconds above 0.")
    return Request("set-stall", number=seconds)


def _note(trial: int | None, text: str) -> Request:
    if not text.strip():
        raise UserError("Write the note, or press escape.")
    return Request("note", trial=trial, text=text.strip())


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
