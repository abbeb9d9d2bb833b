"""Learns how long a silence may last: from looks at the first trial, and from its iterations."""

import time
from typing import Any

from triage.analysis.failures.hang_sites import stuck_at
from triage.analysis.stacks.deadlock import is_asleep, is_deadlocked
from triage.analysis.trial.stats import stats_of
from triage.logs.open_any import read_summary
from triage.model.journal import Requested
from triage.model.plan import Plan
from triage.model.requests import Action, Request
from triage.recorder.context import RecorderContext
from triage.session.model import Session, Trial

# The stall of a silent trial whose processes all sleep: at least this, and twice as long as it had run.
_SHORTEST_FIRST_STALL = 20.0
# When a trial that shows no progress is first looked at. Each later look comes twice as late.
_FIRST_LOOK = 10.0
# The allowances of later experiments: so many times the longest that was seen, and at least so long.
_ITERATIONS, _STARTUPS, _SHORTEST_STALL, _SHORTEST_STARTUP = 20, 5, 3.0, 5.0


class FirstAllowances:
    """Shortens those of the first trials, but only if a look shows that waiting is of no use."""

    def __init__(self, context: RecorderContext) -> None:
        self._context = context
        self._stall_is_set = context.plan.stall_given
        self._startup_is_set = self._stall_is_set or "startup" in context.plan.settings
        self._looks_asked = self._looks_seen = 0

    def update(self) -> None:
        for trial in self._context.session.running_trials[:1]:
            has_look = any(look.cause == "silence" for look in trial.dumps)
            if trial.silent_since and has_look and not self._stall_is_set:
                self._fit_stall(self._in_full(trial), trial.silent_since)
            elif not (trial.silent_since or self._startup_is_set):
                self._fit_startup(trial)

    def _fit_stall(self, trial: Trial, silent_since: float) -> None:
        """A busy trial keeps the usual allowance."""
        self._stall_is_set = self._startup_is_set = True
        fitting = max(2 * (silent_since - trial.start.t), _SHORTEST_FIRST_STALL)
        stall = round(min(fitting, Plan.stall) if trial.dumps and is_asleep(trial.dumps[-1]) else Plan.stall)
        self._request("set-stall", stall)
        self._context.journal.note(
            f"It fell silent, so `why` set --stall to {stall} s. Give your own if it pauses for longer."
        )

    def _fit_startup(self, trial: Trial) -> None:
        """With no iterations there is no measure for a silence, so two looks must show one deadlock."""
        age = time.time() - trial.start.t
        if age >= _FIRST_LOOK * 2**self._looks_asked:
            self._looks_asked += 1
            self._startup_is_set = stats_of(self._in_full(trial)).iterations > 1
            if not self._startup_is_set:
                self._request("dump")
        elif len(trial.dumps) > max(self._looks_seen, 1):
            self._looks_seen = len(trial.dumps)
            if is_deadlocked(*self._in_full(trial).dumps[-2:]):
                self._stall_is_set = self._startup_is_set = True
                self._request("set-stall", _FIRST_LOOK)
                self._request("set-startup", _FIRST_LOOK)
                self._context.journal.note(
                    f"Two looks showed the same deadlock, so `why` set --startup to {_FIRST_LOOK:.0f} s."
                )

    def _in_full(self, trial: Trial) -> Trial:
        """The recorder keeps neither stacks nor iterations."""
        return read_summary(self._context.folder).session.trials[trial.number - 1]

    def _request(self, action: Action, number: float | None = None) -> None:
        self._context.journal.write(Requested(time.time(), Request(action, number=number, is_own=True)))


def later_allowances(first: Session) -> dict[str, Any]:
    """Returns a stall and a startup for later experiments, unless the user gave them."""
    ended = [(trial, trial.end.t - trial.start.t) for trial in first.trials if trial.end and trial.valid]
    lengths = [
        trial.open_stall.flagged.since - trial.start.t if trial.open_stall else whole
        for trial, whole in ended
    ]
    if not ended or "stall" in first.header.plan.settings:
        return {}
    longest = [
        latency.max / 1000
        if (latency := stats_of(trial).latency)
        else length / max(stats_of(trial).iterations, 1)
        for (trial, _), length in zip(ended, lengths, strict=True)
    ]
    # With no time for each iteration, one of them may have taken most of the run.
    stall = max(_ITERATIONS * max(longest), 2 * max(lengths), _SHORTEST_STALL)
    allowances = {
        "stall": min(stall, first.plan.stall),
        "startup": max(
            _STARTUPS * max(lengths), *(_time_to_hang(trial) for trial, _ in ended), _SHORTEST_STARTUP
        ),
    }
    return {
        key: round(seconds) for key, seconds in allowances.items() if key not in first.header.plan.settings
    }


def _time_to_hang(trial: Trial) -> float:
    """A trial that printed nothing is known to have reached its hang only by the first look that shows it."""
    if not trial.open_stall or trial.open_stall.flagged.phase != "startup":
        return 0
    there = (look.t for look in trial.evidence if look.stacks and look.stacks[0].place == stuck_at(trial))
    return min(there, default=trial.open_stall.flagged.t) - trial.start.t
