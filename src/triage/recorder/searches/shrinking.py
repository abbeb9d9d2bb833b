"""`shrink` in the recorder."""

from __future__ import annotations

from dataclasses import replace

from triage.model.plan import UNSET, Arm
from triage.model.search import SearchState
from triage.recorder.searches.kind import SearchKind, command_by_hand
from triage.search.hunt import Hunt
from triage.search.shrink import Shrink, Values
from triage.session.schedule_state import arm_name


class Shrinking(SearchKind[Values]):
    def new_engine(self) -> Shrink:
        return Shrink(self.search.factors, self.search.confidence)

    def arm_of(self, setting: Values) -> Arm:
        if setting == self.setting_of(self.start):
            return self.start
        values, env, chosen = dict(self.start.values), dict(self.start.env), {}
        for factor, value in zip(self.search.factors, setting, strict=True):
            chosen[factor.name] = value
            if factor.is_variable:
                env[factor.name] = None if value == UNSET else value
            else:
                values[factor.name] = value
        return Arm(arm_name(chosen), values, env)

    def setting_of(self, arm: Arm) -> Values:
        values = arm.factors
        return tuple(values[factor.name] for factor in self.search.factors)

    def describe(self, state: SearchState, hunt: Hunt) -> SearchState:
        if not state.values:
            return state
        arm = self.arm_of(tuple(state.values[factor.name] for factor in self.search.factors))
        return replace(state, arm=arm.name, command=command_by_hand(self.context.plan, arm, hunt))
