"""`diff` in the recorder: it runs each side that is not recorded yet, and then compares the two."""

import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from triage.model.finding import Finding
from triage.model.journal import Found, SearchUpdated
from triage.model.plan import Arm
from triage.model.search import SearchState
from triage.recorder.context import RecorderContext
from triage.recorder.scheduler import has_trials_left
from triage.searches.diff import REFERENCE, SIDES
from triage.searches.diff.answer import answer
from triage.searches.diff.planning import words_of
from triage.searches.diff.values import Values, read_values, sketched_trial
from triage.session.layout import OPS, trial_member
from triage.session.model import Trial
from triage.session.reader import SessionReader
from triage.text.errors import UserError
from triage.text.sanitize import one_line


class DiffScheduler:
    """The `ArmChooser` of a diff."""

    def __init__(self, context: RecorderContext) -> None:
        assert context.plan.search is not None
        self._context, self._data = context, context.plan.search.data
        self._to_run = [side for side in SIDES if side not in self._data["recorded"]]

    def update(self) -> None:
        session = self._context.session
        if session.search and not session.search.is_open:
            return
        if waiting := self._waiting():
            state = SearchState("searching", f"Recording the {waiting[0]}.")
        else:
            try:
                state, findings = self._compare()
            except UserError as error:
                state, findings = SearchState("cannot-run", one_line(str(error), 780)), []
            self._context.journal.write(Found(time.time(), "diff", tuple(findings)))
        if state != session.search:
            self._context.journal.write(SearchUpdated(time.time(), state))

    def next_arm(self) -> Arm | None:
        """The reference goes first and alone, since the port may load what it saves."""
        self.update()
        session, plan, waiting = self._context.session, self._context.plan, self._waiting()
        if not waiting or session.running_trials or not has_trials_left(session):
            return None
        if arm := plan.arm(waiting[0]):
            return arm
        words = words_of(self._data[REFERENCE], plan.cwd, self._data["has_python"])
        return replace(plan.arms[0], name=REFERENCE, command=words)

    def prepare(self, arm: Arm) -> bool:
        return False

    def close(self) -> None:
        self.update()

    def _waiting(self) -> list[str]:
        return [side for side in self._to_run if self._trial(side) is None]

    def _trial(self, side: str) -> Trial | None:
        trials = (trial for trial in self._context.session.trials if trial.arm == side)
        return next((trial for trial in trials if trial.end and not trial.end.is_cut_short), None)

    def _compare(self) -> tuple[SearchState, list[Finding]]:
        with ExitStack() as stack:
            (reference, first), (port, second) = (self._read(side, stack) for side in SIDES)
            endings = [
                f"the {side} ended as {trial.verdict}: {one_line(trial.end.reason if trial.end else '', 300)}"
                for side, trial in zip(SIDES, (first, second), strict=True)
                if trial.verdict != "pass"
            ]
            state, findings = answer(reference, port, endings)
        trials = (second.number,) if SIDES[1] in self._to_run else ()
        return state, [replace(finding, trials=trials) for finding in findings]

    def _read(self, side: str, stack: ExitStack) -> tuple[Values, Trial]:
        folder, trial = self._context.folder, self._trial(side)
        if side not in self._to_run:
            reader = stack.enter_context(closing(SessionReader(Path(self._context.plan.settings[side]))))
            folder, trial = reader.folder, sketched_trial(reader.read_all(), reader.folder, side)
        if trial is None:
            raise UserError(f"The {side}'s session no longer has its sketches.")
        return read_values(folder / trial_member(trial.number) / OPS), trial


def scheduler(context: RecorderContext) -> DiffScheduler:
    return DiffScheduler(context)
