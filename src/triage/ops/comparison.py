"""Which trial stands for several, and the comparison of two trials from their folders."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from triage.model.finding import Finding
from triage.model.op_findings import comparison_finding
from triage.model.ops import ComparisonScope, OpComparison, TrialOps
from triage.ops.checks import LogPair, checks_at
from triage.ops.log.files import log_names
from triage.session import layout
from triage.session.model import Session, Trial


@dataclass(frozen=True)
class Side:
    session: Session
    # Where the session's files lie.
    folder: Path
    trial: Trial

    def log_folder(self) -> Path | None:
        """Of trials with one digest, only some keep their logs."""
        digest = ops_of(self.trial).digest
        alike = (trial for trial in self.session.trials if ops_of(trial).digest == digest)
        folders = (
            self.folder / layout.trial_member(trial.number) / layout.OPS for trial in (self.trial, *alike)
        )
        return next((folder for folder in folders if log_names(folder)), None)


def ops_of(trial: Trial) -> TrialOps:
    return trial.ops or TrialOps()


def reference_trial(trials: Iterable[Trial]) -> Trial | None:
    """The first that passed, or else the one that got furthest."""
    hashed = (trial for trial in trials if trial.end and ops_of(trial).digest)
    return min(
        hashed,
        key=lambda trial: (0,) if trial.verdict == "pass" else (1, -ops_of(trial).hashed),
        default=None,
    )


def references_by_arm(session: Session) -> dict[str, Trial]:
    by_arm: dict[str, list[Trial]] = {}
    for trial in session.trials:
        by_arm.setdefault(trial.arm, []).append(trial)
    return {arm: found for arm, trials in by_arm.items() if (found := reference_trial(trials))}


def compare_trials(
    scope: ComparisonScope, left: Side, right: Side, by_line: bool = True, sides: Sequence[str] = ()
) -> tuple[Finding, ...]:
    which = OpComparison(scope, left.trial.number, right.trial.number)
    if ops_of(left.trial).digest == ops_of(right.trial).digest:
        has_gaps = ops_of(left.trial).has_gaps or ops_of(right.trial).has_gaps
        return (comparison_finding(replace(which, compared=ops_of(left.trial).hashed, has_gaps=has_gaps)),)
    ours, theirs = left.log_folder(), right.log_folder()
    if ours is None or theirs is None:
        notes = ("The op logs of one of the two trials were not kept.",)
        return (comparison_finding(replace(which, notes=notes)),)
    is_whole = all(side.trial.verdict in ("pass", "mismatch") for side in (left, right))
    pair = LogPair(which, ours, theirs, is_whole, by_line, sides)
    return tuple(finding for check in checks_at("pair") for finding in check(pair))
