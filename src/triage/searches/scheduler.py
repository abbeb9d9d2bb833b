"""The scheduler of a search. It learns only from the journal, so a new recorder goes on the same way."""

import time
from collections import Counter
from dataclasses import replace
from typing import Any

from triage.model.journal import SearchUpdated
from triage.model.plan import Arm
from triage.model.search import SearchState
from triage.recorder.scheduler import has_trials_left, is_at_cap
from triage.searches.driver import Driver
from triage.searches.hunt import Hunt, Observation
from triage.text.humanize import listed, plural
from triage.text.sanitize import one_line

# With many factors, a state after each quick trial would be most of the journal.
_RECORD_SECONDS = 2.0


class SearchScheduler:
    """The `ArmChooser` of a search that has an engine."""

    def __init__(self, driver: Driver[Any]) -> None:
        self._driver, self._context = driver, driver.context
        self._hunt = driver.new_hunt()
        self._engine = self._driver.new_engine()
        self._basis: object = None
        self._left_out: tuple[str, ...] | None = None
        self._unrecorded: SearchState | None = None
        self._next_record = 0.0
        resumes = (asked.t for asked in driver.context.session.requests if asked.request.action == "resume")
        self._resumed_at = max(resumes, default=0.0)

    def update(self) -> None:
        session = self._context.session
        basis = (bool(session.trials), len(session.trials) - len(session.running_trials), session.plan.trials)
        if basis != self._basis:
            self._basis = basis
            self._driver.after_trials()
            self._learn()
            self._unrecorded = self._state()
        state, recorded = self._unrecorded, session.search
        is_news = state is not None and (recorded is None or state.status != recorded.status)
        if is_news or time.monotonic() >= self._next_record:
            self._record()

    def next_arm(self) -> Arm | None:
        self.update()
        session = self._context.session
        if not has_trials_left(session):
            return None
        running = [self._setting(trial.arm) for trial in session.running_trials]
        setting = self._driver.choose(self._engine, running)
        return None if setting is None else self._driver.arm_of(setting)

    def prepare(self, arm: Arm) -> bool:
        return self._driver.prepare(arm)

    def close(self) -> None:
        self.update()
        self._driver.close()
        self._unrecorded = self._state()
        self._record()

    def _learn(self) -> None:
        basis = self._hunt.basis
        new = self._hunt.catch_up(self._context.session)
        left_out = self._driver.left_out()
        if self._hunt.basis != basis or left_out != self._left_out:
            self._engine, new, self._left_out = self._driver.new_engine(), self._hunt.observations, left_out
        for seen in new:
            if seen.trial.arm not in left_out:
                self._observe(seen)

    def _setting(self, arm_name: str) -> Any:
        arm = self._context.plan.arm(arm_name)
        assert arm is not None
        return self._driver.setting_of(arm)

    def _observe(self, seen: Observation) -> None:
        trial, outcome = seen.trial, self._hunt.outcome(seen)
        assert trial.end is not None
        # A user who resumes a search that could not start has mended something.
        is_retried = (
            not trial.valid and trial.arm == self._driver.start.name and trial.end.t < self._resumed_at
        )
        if outcome is None or is_retried:
            return
        began, build = trial.start.t, None
        if self._driver.builds and self._context.plan.before and not trial.start.skips_before:
            began = trial.child.t if trial.child else trial.end.t
            build = max(began - trial.start.t, 0)
        self._engine.observe(self._setting(trial.arm), outcome, max(trial.end.t - began, 0), build)

    def _record(self) -> None:
        state, self._unrecorded = self._unrecorded, None
        if state and state != self._context.session.search:
            self._context.journal.write(SearchUpdated(time.time(), state))
            self._next_record = time.monotonic() + _RECORD_SECONDS

    def _state(self) -> SearchState:
        session, hunt = self._context.session, self._hunt
        is_capped = is_at_cap(session) and not session.running_trials
        state = self._driver.describe(self._engine.state(len(session.living_workers), is_capped), hunt)
        start = self._engine.count(self._engine.start)
        return replace(
            self._with_reason(state),
            failure=state.failure or hunt.description,
            start_failed=start.failed,
            start_valid=start.valid,
            notes=(*state.notes, *_others(hunt)),
        )

    def _with_reason(self, state: SearchState) -> SearchState:
        if state.status != "cannot-run":
            return state
        own = (seen.trial for seen in reversed(self._hunt.observations))
        end = next(trial.end for trial in own if trial.arm == self._driver.start.name)
        return replace(
            state, text=f"{state.text.removesuffix('.')}: {one_line(end.reason if end else '', 400)}"
        )


def _others(hunt: Hunt) -> list[str]:
    counts = Counter(str(seen.failure) for seen in hunt.others())
    named = [f"{failure} in {plural(count, 'trial')}" for failure, count in counts.most_common()]
    return [f"Other failures came too, and did not count: {listed(named, 3)}."] if named else []
