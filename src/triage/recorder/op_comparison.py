"""Compares the op logs of a trial that has ended with those of earlier ones."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

from triage.model import journal
from triage.model.ops import ComparisonScope, OpComparison
from triage.ops.difference.trials import Side, compare_trials, ops_of, reference_trial
from triage.recorder.context import RecorderContext
from triage.session.model import Session, Trial

# Of the differences in one scope, only so many keep the ops around them, which take some 10 kB.
_MOST_WITH_ROWS = 8


def compare_ops(context: RecorderContext, trial: Trial) -> None:
    """Call it before the trial's end is in the journal, so that whoever sees the end has the comparisons."""
    done = {each.scope for each in context.session.op_comparisons if each.right == trial.number}
    for scope, reference in _references(context.session, trial):
        if scope not in done:
            comparison = _known(context.session, scope, reference, trial) or _compare(
                context, scope, reference, trial
            )
            context.journal.write(journal.OpsCompared(time.time(), comparison))


def _references(session: Session, trial: Trial) -> Iterator[tuple[ComparisonScope, Trial]]:
    """Each trial is held against one of its arm and card. That one is held against other arms and cards."""
    own = reference_trial(each for each in session.trials if (each.arm, each.card) == (trial.arm, trial.card))
    if own:
        yield "trials", own
    if own and reference_trial([own, trial]) is own:
        return
    if other := reference_trial(
        each for each in session.trials if each.arm == trial.arm and each.card != trial.card
    ):
        yield "cards", other
    # A search's arms are meant to compute other things.
    if session.plan.same_digests or not session.plan.search:
        arms = (each for each in session.trials if each.arm != trial.arm and each.card == trial.card)
        if other := reference_trial(arms):
            yield "arms", other


def _known(session: Session, scope: ComparisonScope, reference: Trial, trial: Trial) -> OpComparison | None:
    """A trial that repeats an earlier one's bits also repeats its comparison."""
    facts = (ops_of(trial).digest, trial.verdict)
    alike = {each.number for each in session.trials if (ops_of(each).digest, each.verdict) == facts}
    for each in session.op_comparisons:
        if (each.scope, each.left) == (scope, reference.number) and each.right in alike:
            return _without_rows(replace(each, right=trial.number))
    return None


def _compare(
    context: RecorderContext, scope: ComparisonScope, reference: Trial, trial: Trial
) -> OpComparison:
    session, stops = context.session, context.requests.watch("stop")

    def may_go_on() -> bool:
        """Many ranks with long logs take a while."""
        context.requests.take()
        context.show_pulse()
        return not stops()

    left, right = (Side(session, context.folder, each) for each in (reference, trial))
    try:
        comparison = compare_trials(scope, left, right, may_go_on=may_go_on)
    except Exception as error:
        # The plan goes on, and the logs stay for a later `triage compare`.
        note = f"The op logs could not be compared ({error!r})."
        return OpComparison(scope, reference.number, trial.number, notes=(note,))
    earlier = sum(each.scope == scope and each.difference is not None for each in session.op_comparisons)
    return comparison if earlier < _MOST_WITH_ROWS else _without_rows(comparison)


def _without_rows(comparison: OpComparison) -> OpComparison:
    return replace(comparison, difference=comparison.difference and replace(comparison.difference, rows=()))
