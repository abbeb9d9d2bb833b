"""The first difference between the op logs of sessions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from triage.analysis.answer.op_findings import comparison_text
from triage.analysis.session_diff import Comparison
from triage.model.blocks import Bullets, with_content
from triage.model.finding import Finding
from triage.ops.comparison import Side, compare_trials, reference_trial
from triage.session.model import Session, Trial


def with_ops(comparison: Comparison, folders: Sequence[Path | None]) -> Comparison:
    """The first session is held against each other one, arm by arm, up to the first difference."""
    found: list[Finding] = []
    for letter, ours, theirs in _pairs(comparison, folders):
        sides = (_name("A", ours), _name(letter, theirs))
        for finding in compare_trials("sessions", ours, theirs, not _was_edited(ours, theirs), sides):
            assert finding.pair
            found.append(replace(finding, text=comparison_text(finding.pair, finding, sides)))
            if finding.call:
                notes = Bullets([*_own_differences("A", ours), *_own_differences(letter, theirs)])
                return replace(
                    comparison, ops=replace(found[-1], blocks=with_content([*finding.blocks, notes]))
                )
    # A pair that could not be compared must not hide behind one that agrees.
    return replace(
        comparison, ops=min(found, key=lambda one: bool(one.pair and one.pair.compared), default=None)
    )


def _pairs(comparison: Comparison, folders: Sequence[Path | None]) -> Iterator[tuple[str, Side, Side]]:
    first, *others = (summary.session for summary in comparison.summaries)
    ours = _references(first)
    for letter, session, folder in zip(comparison.letters[1:], others, folders[1:], strict=True):
        theirs = _references(session)
        if not (folders[0] and folder and ours and theirs):
            continue
        shared = [(ours[arm], theirs[arm]) for arm in ours if arm in theirs]
        for left, right in shared or [(next(iter(ours.values())), next(iter(theirs.values())))]:
            yield letter, Side(first, folders[0], left), Side(session, folder, right)


def _references(session: Session) -> dict[str, Trial]:
    by_arm: dict[str, list[Trial]] = {}
    for trial in session.trials:
        by_arm.setdefault(trial.arm, []).append(trial)
    return {arm: found for arm, trials in by_arm.items() if (found := reference_trial(trials))}


def _was_edited(*sides: Side) -> bool:
    """Lines move when a file is edited."""
    ours, theirs = (
        {file.sha256 for file in side.session.provenance_of(side.trial).files if file.path.endswith(".py")}
        for side in sides
    )
    return ours != theirs


def _name(letter: str, side: Side) -> str:
    plan, trial = side.session.plan, side.trial
    arm = f" of {plan.label(trial.arm)}" if len(plan.arms) > 1 else ""
    return f"{letter} (trial {trial.number}{arm})"


def _own_differences(letter: str, side: Side) -> Iterator[str]:
    own = (
        found
        for trial in side.session.trials
        for found in trial.findings
        if found.pair and found.pair.scope == "trials"
    )
    if call := next((found.call for found in own if found.call), None):
        yield f"The trials of {letter} also differ from each other, first in {call.phrase}."
