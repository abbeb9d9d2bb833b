"""`shrink --tests` in the recorder."""

import zlib
from dataclasses import replace
from itertools import groupby, takewhile

from triage.analysis.answer.tests import only_these_tests
from triage.model.command import fill_command
from triage.model.failure import TestResult
from triage.model.plan import Arm
from triage.model.search import SearchState
from triage.recorder.command import TESTS_VARIABLE
from triage.recorder.context import RecorderContext
from triage.searches.driver import Driver, command_by_hand
from triage.searches.engine import Outcome
from triage.searches.hunt import Hunt, Observation
from triage.searches.shrink.tests_engine import WHOLE_SUITE, Earlier, FewestTests
from triage.session.layout import PRIVATE
from triage.session.model import Trial

_ALONE, _AFTER = "alone", "after "


class TestHunt(Hunt):
    """It keeps to the first failing test, and goes by that test's own result, whatever others do."""

    __test__ = False

    @property
    def tests(self) -> tuple[str, ...]:
        """Return the ids of the tests that ran, up to the hunted one."""
        if not (self.hunted and (target := self._result(self.hunted.trial))):
            return ()
        earlier = takewhile(lambda result: result is not target, self.hunted.trial.tests)
        return (*(result.id for result in earlier if result.outcome != "stopped"), target.id)

    def _result(self, trial: Trial) -> TestResult | None:
        wanted = self.hunted and self.hunted.failure and self.hunted.failure.test
        return next((result for result in trial.tests if result.id == wanted), None)

    def _count_at_start(self, seen: Observation) -> None:
        self.hunted = self.hunted or (seen if seen.failure else None)

    def _outcome(self, seen: Observation) -> Outcome | None:
        first, own = self.hunted and self._result(self.hunted.trial), self._result(seen.trial)
        if not (first and seen.trial.valid):
            return super()._outcome(seen)
        if own and own.outcome == "passed":
            return "passed"
        return "failed" if own and (own.outcome, own.type) == (first.outcome, first.type) else "other"


class TestsDriver(Driver[Earlier]):
    __test__ = False

    def __init__(self, context: RecorderContext) -> None:
        super().__init__(context)
        self._hunt = TestHunt(context.plan)

    def new_hunt(self) -> Hunt:
        return self._hunt

    def new_engine(self) -> FewestTests:
        return FewestTests(self._hunt.tests, self.search.confidence)

    def arm_of(self, setting: Earlier) -> Arm:
        """Name it by the tests' numbers, as in `after 1-30,42`."""
        if setting == WHOLE_SUITE:
            return self.start
        runs = ([*run] for _, run in groupby(enumerate(setting), lambda pair: pair[1] - pair[0]))
        spans = ("-".join(dict.fromkeys(str(run[end][1] + 1) for end in (0, -1))) for run in runs)
        name = _AFTER + ",".join(spans) if setting else _ALONE
        env = {**self.start.env, TESTS_VARIABLE: f"../../{_file_of(name)}"}
        return replace(self.start, name=name, env=env, fixed=(*self.start.fixed, TESTS_VARIABLE))

    def setting_of(self, arm: Arm) -> Earlier:
        if TESTS_VARIABLE not in arm.env:
            return WHOLE_SUITE
        spans = (span.split("-") for span in arm.name.removeprefix(_AFTER).split(",") if span != _ALONE)
        return tuple(position for span in spans for position in range(int(span[0]) - 1, int(span[-1])))

    def prepare(self, arm: Arm) -> bool:
        path, tests = self.context.folder / _file_of(arm.name), self._hunt.tests
        if (earlier := self.setting_of(arm)) != WHOLE_SUITE and not path.exists():
            lines = (f"run {tests[position]}\n" for position in (*earlier, -1))
            path.write_text("".join(lines), encoding="utf-8")
        return False

    def describe(self, state: SearchState, hunt: Hunt) -> SearchState:
        plan, found = self.context.plan, state.data.get("tests")
        if not (found and hunt.hunted and (run := hunt.hunted.trial.test_run)):
            return state
        positions = {test: position for position, test in enumerate(self._hunt.tests)}
        arm = self.arm_of(tuple(positions[test] for test in found[:-1]))
        words = only_these_tests(fill_command(plan.command, arm.factors), run, found)
        command = words and command_by_hand(plan, replace(self.start, command=words), hunt)
        return replace(state, arm=arm.name, command=command or None)


def _file_of(arm_name: str) -> str:
    return f"{PRIVATE}/tests-{zlib.crc32(arm_name.encode()):08x}.txt"
