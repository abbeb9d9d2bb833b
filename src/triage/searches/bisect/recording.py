"""`bisect` in the recorder."""

import contextlib
import statistics
from dataclasses import replace
from functools import cache

from triage.analysis.trial.stats import stats_of
from triage.devices.probe import ProbeError
from triage.model.plan import Arm
from triage.model.search import SearchState
from triage.recorder.context import Halt, RecorderContext
from triage.searches.bisect.checkout import Checkout
from triage.searches.bisect.engine import Bisect
from triage.searches.bisect.repository import SHORT_HASH, Repository
from triage.searches.driver import Driver, command_by_hand
from triage.searches.engine import Engine
from triage.searches.hunt import TIMED_AT_GOOD_END, Hunt
from triage.searches.scheduler import SearchScheduler
from triage.text.humanize import listed, milliseconds
from triage.text.sanitize import one_line

# With --same-digests, the good end gets this many tries to give the digests that are right.
_TRIES_AT_GOOD_END = 2
# With --slower, the bad end is given up after so many trials that were not slower.
_MOST_FAST_TRIALS = 5


class BisectDriver(Driver[str]):
    builds = True

    def __init__(self, context: RecorderContext) -> None:
        super().__init__(context)
        self._good, self._bad = self.search.good or "", self.search.bad or ""
        self._repository = Repository.around(context.plan.cwd)
        self._checkout = Checkout(self._repository, str(context.folder))
        self._subject_of = cache(self._repository.subject_of)
        try:
            self._parents = self._repository.parents_between(self._good, self._bad)
        except ProbeError as error:
            raise Halt(f"Cannot list the commits of the bisect: {error}. Fetch them.") from None

    def new_engine(self) -> Bisect:
        engine = Bisect(self._parents, self._good, self._bad, self.search.confidence)
        if self.search.slower:
            engine.failed_word, engine.most_clean_trials = "were slower", _MOST_FAST_TRIALS
        return engine

    def arm_of(self, setting: str) -> Arm:
        return replace(self.start, name=setting[:SHORT_HASH], commit=setting)

    def setting_of(self, arm: Arm) -> str:
        return arm.commit or ""

    def choose(self, engine: Engine[str], running: list[str]) -> str | None:
        if running:
            return None
        good = engine.count(self._good)
        if self.context.plan.same_digests and not good.valid and good.lost < _TRIES_AT_GOOD_END:
            return self._good
        if self.search.slower and good.valid < TIMED_AT_GOOD_END:
            if good.lost < _TRIES_AT_GOOD_END:
                return self._good
            if not good.valid:
                raise Halt(
                    f"The good end, {self._good[:SHORT_HASH]}, does not pass, so there is no time to compare "
                    "with. See its trials, and start again from a commit that passes."
                )
        return engine.choose(built=self._built)

    def prepare(self, arm: Arm) -> bool:
        is_built = arm.commit == self._built
        self._checkout.visit(self.setting_of(arm))
        return is_built

    def close(self) -> None:
        departure = self._checkout.departure
        if trouble := self._checkout.restore():
            self.context.journal.note(trouble)
        elif departure and self.context.plan.before and departure.visiting[-1:] != (departure.commit,):
            self.context.journal.note(
                "The checkout is back where it was, but the last build was of another commit."
            )
        with contextlib.suppress(ProbeError):
            if departure and (strays := self._repository.stray_submodules()):
                self.context.journal.note(
                    f"Git has left {listed(strays)} in the checkout: a submodule that "
                    f"{departure.home} does not have. Remove it if you do not need it."
                )

    def describe(self, state: SearchState, hunt: Hunt) -> SearchState:
        if departure := self._checkout.departure:
            away = f"Do not edit the checkout. It returns to {departure.home} at the end, or at a stop."
            state = replace(state, notes=(*state.notes, away))
        if self.search.slower and hunt.good_times:
            state = self._with_times(state, hunt)
        if state.commit is None:
            return state
        arm, subject = self.arm_of(state.commit), one_line(self._subject_of(state.commit), 100)
        return replace(
            state,
            text=state.text.replace(arm.name, f'{arm.name} "{subject}"', 1),
            subject=subject,
            arm=arm.name,
            command=f"git checkout {arm.name} && {command_by_hand(self.context.plan, arm, hunt)}",
        )

    def _with_times(self, state: SearchState, hunt: Hunt) -> SearchState:
        commit = state.commit or self._bad
        own = [seen for seen in hunt.observations if seen.commit == commit and seen.trial.verdict == "pass"]
        if not own:
            return state
        good, ms = min(hunt.good_times), statistics.median(seen.ms for seen in own)
        what = "An iteration" if stats_of(own[0].trial).latency else "With no iterations to time, a whole run"
        times = (
            f"{what} takes {milliseconds(ms)} ms at {'that commit' if state.commit else 'the bad end'}, "
            f"and {milliseconds(good)} ms at the good end."
        )
        if not any(hunt.outcome(seen) == "failed" for seen in hunt.observations):
            return replace(state, text=f"The bad end is not {self.search.slower:g} times as slow. {times}")
        return replace(state, text=f"{state.text} {times}") if state.status == "found" else state

    @property
    def _built(self) -> str | None:
        """The commit that is checked out, if a trial has got past its build since."""
        trials, commit = self.context.session.trials, self._checkout.commit
        if commit and trials and trials[-1].child and trials[-1].arm == commit[:SHORT_HASH]:
            return commit
        return None


def scheduler(context: RecorderContext) -> SearchScheduler:
    return SearchScheduler(BisectDriver(context))
