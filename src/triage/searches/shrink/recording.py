"""`shrink` in the recorder."""

from dataclasses import replace

from triage.model.plan import UNSET, Arm
from triage.model.search import SearchState
from triage.recorder.context import RecorderContext
from triage.searches.driver import Driver, command_by_hand
from triage.searches.hunt import Hunt
from triage.searches.scheduler import SearchScheduler
from triage.searches.shrink.engine import Shrink, Values
from triage.searches.shrink.tests_recording import TestsDriver
from triage.session.schedule_state import arm_name

# Of more factors, an arm's name has only those above their simplest value.
_MOST_NAMED = 4


class ShrinkDriver(Driver[Values]):
    def new_engine(self) -> Shrink:
        return Shrink(self.search.factors, self.search.confidence)

    def arm_of(self, setting: Values) -> Arm:
        if setting == self.setting_of(self.start):
            return self.start
        values, env = dict(self.start.values), dict(self.start.env)
        for factor, value in zip(self.search.factors, setting, strict=True):
            if factor.is_variable:
                env[factor.name] = None if value == UNSET else value
            else:
                values[factor.name] = value
        return Arm(self._name(setting), values, env, fixed=self.start.fixed)

    def setting_of(self, arm: Arm) -> Values:
        values = arm.factors
        return tuple(values[factor.name] for factor in self.search.factors)

    def describe(self, state: SearchState, hunt: Hunt) -> SearchState:
        if not state.values:
            return state
        arm = self.arm_of(tuple(state.values[factor.name] for factor in self.search.factors))
        return replace(state, arm=arm.name, command=command_by_hand(self.context.plan, arm, hunt))

    def _name(self, setting: Values) -> str:
        pairs = zip(self.search.factors, setting, strict=True)
        named = {
            factor.name: value
            for factor, value in pairs
            if len(setting) <= _MOST_NAMED or value != factor.value(0)
        }
        return arm_name(named) if named else "simplest"


def scheduler(context: RecorderContext) -> SearchScheduler:
    has_tests = context.plan.settings.get("tests")
    return SearchScheduler(TestsDriver(context) if has_tests else ShrinkDriver(context))
