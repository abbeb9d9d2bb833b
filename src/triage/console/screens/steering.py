"""The keys that change a session's course. Each only leaves a request for the recorder."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from triage.console.screens.base import KeyedScreen
from triage.console.screens.dialogs import Answer, Prompt, Question
from triage.console.view_state import Look
from triage.model.plan import Plan
from triage.model.requests import Request
from triage.session.schedule_state import arms_with_value
from triage.text.errors import UserError

_MOST_TRIALS = 1_000_000
_LONGEST_STALL = 1e9


class Steering:
    def __init__(self, screen: KeyedScreen, look: Look, send: Callable[[Request], None]) -> None:
        self._screen, self._look, self._send = screen, look, send
        self._session, self._plan = look.session, look.session.plan

    def toggle_arm(self) -> None:
        if len(self._plan.arms) < 2:
            self._screen.tell("This plan has one arm. r runs it again.")
        else:
            self._switch(None)

    def pick_arm(self) -> None:
        answers = [
            Answer(arm.name, arm.name, str(key) if key < 10 else "")
            for key, arm in enumerate(self._plan.arms, 1)
        ]
        question = Question("Pick an arm", "A running trial is ended cleanly. The session stays on:", answers)
        self._screen.console.open_screen(question, lambda arm: self._switch(arm) if arm else None)

    def alternate(self) -> None:
        if self._session.schedule.pinned or self._session.schedule.stopped:
            self._ask(Request("alternate"), "Alternating again, from the next trial.")
        else:
            self._screen.tell("The arms alternate already. t stays on one.")

    def rerun(self) -> None:
        arm = self._look.trial.arm if self._look.trial else self._plan.arms[0].name
        self._ask(Request("rerun", arm=arm), f"Added a trial of {self._look.label(arm)}.")

    def stop(self) -> None:
        if self._look.live:
            self._ask(Request("stop"), "Stopping the trial and the plan.")
        else:
            self._screen.tell("Nothing is running.")

    def hold(self) -> None:
        if self._look.awaits_release:
            self._ask(Request("release"), "Released.")
        elif self._plan.hold:
            self._ask(Request("no-hold"), "Hold is off: a hung trial is stopped.")
        else:
            self._ask(Request("hold"), "Hold is on: a hung trial stays alive until you press h.")

    def dump(self) -> None:
        if self._look.live and self._session.running:
            self._ask(Request("dump"), "")
        else:
            self._screen.tell("No trial is running, so there is no stack to dump.")

    def pause(self) -> None:
        if self._look.live and not self._session.schedule.paused:
            self._ask(Request("pause"), "Pausing after this trial. p goes on.")
        elif self._session.ending and self._session.ending.why == "finished":
            self._screen.tell("The plan has run out. r adds a trial, and R raises the count.")
        else:
            self._ask(Request("resume"), "Going on with the plan.")

    def add_value(self) -> None:
        factors = list(dict.fromkeys(name for arm in self._plan.arms for name in arm.factors))
        if factors:
            text = "NAME=value brings a new arm for each combination of the other factors."
            self._prompt("Add a value", text, partial(_new_value, self._plan, factors), f"{factors[0]}=")
        else:
            self._screen.tell("This plan varies nothing. Start one with --vary NAME=a,b.")

    def set_trials(self) -> None:
        text = "Trials per arm. Once the count has changed, only the sequential test can name a winner."
        self._prompt("Trial count", text, _trial_count, str(self._plan.trials))

    def set_stall(self) -> None:
        text = "Seconds without progress that make a stall. It applies to the running trial too."
        self._prompt("Stall allowance", text, _stall_allowance, f"{self._plan.stall:g}")

    def note(self) -> None:
        number = self._look.trial.number if self._look.trial else None
        heading = "Note on the session" if number is None else f"Note on trial {number}"
        self._prompt(heading, "It goes in the journal and the report.", partial(_note, number))

    def _switch(self, arm: str | None) -> None:
        running, target = self._session.running, self._look.label(arm) if arm else "the next arm"
        first = f"Ending trial {running.number} cleanly, then staying" if running else "Staying"
        self._ask(Request("toggle", arm=arm), f"{first} on {target}. a alternates again.")

    def _prompt(self, heading: str, text: str, parse: Callable[[str], Request], value: str = "") -> None:
        def answered(request: Request | None) -> None:
            if request:
                said = request.describe()
                self._ask(request, said[0].upper() + said[1:])

        self._screen.console.open_screen(Prompt(heading, text, parse, value), answered)

    def _ask(self, request: Request, message: str) -> None:
        if message:
            self._screen.tell(message)
        self._send(request)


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
