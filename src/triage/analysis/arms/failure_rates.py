"""How often the arms failed, and what the statistics make of that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from triage.analysis.arms.factors import by_factor, is_factorial
from triage.analysis.arms.pairwise import PairwiseTest, Test, widest_pair
from triage.analysis.arms.tally import Tally, ran_as_written
from triage.analysis.stats.proportions import (
    ALPHA,
    clean_trials_needed,
    percent,
    rate_ruled_out,
    trials_needed,
)
from triage.model.failure import Verdict
from triage.session.model import Session
from triage.text.humanize import capitalised, listed, plural
from triage.text.sanitize import one_line

ConclusionKind = Literal[
    "differ", "inconclusive", "no-failures", "digests-vary", "single-arm", "no-valid-trials"
]

_VERBS: dict[Verdict | None, str] = {"hang": "hung", "crash": "crashed", "mismatch": "gave a mismatch"}
_TEST_NAMES = {"fisher": "Fisher's exact test", "sequential": "sequential test"}
_MOST_ARMS_NAMED = 5


@dataclass(frozen=True)
class FailureRates:
    kind: ConclusionKind
    # Each is a sentence without its full stop.
    counts: str
    statistics: str | None = None
    p: float | None = None
    test: Test | None = None
    worse: str | None = None
    trials_needed: int | None = None


def failure_rates(session: Session, tallies: Sequence[Tally]) -> FailureRates:
    test: Test = "fisher" if ran_as_written(session, tallies) else "sequential"
    if rule := by_factor(tallies, test):
        evidence = f"That is unlikely to be chance (p = {rule.p:.2g})"
        untried = _untried(session, tallies)
        statistics = f"{evidence}. {untried}" if untried else evidence
        return FailureRates("differ", f"It {rule.text}", statistics, rule.p, test, rule.worst)
    if not all(tally.outcomes for tally in tallies):
        return _without_valid_trials(session, tallies)
    pairwise = widest_pair(tallies, test)
    if not any(tally.rate.failed for tally in tallies):
        clean = _without_failures(tallies)
        return replace(clean, p=pairwise.p, test=test) if pairwise else clean
    if pairwise is None:
        rate = tallies[0].rate
        spread = f"The rate's 95% interval is {rate.interval_text}" if rate.valid > 1 else None
        return FailureRates("single-arm", _counts(tallies, alone=True), spread)
    return _between_arms(tallies, pairwise, session.plan.spreads_over_cards)


def _untried(session: Session, tallies: Sequence[Tally]) -> str | None:
    empty = [tally for tally in tallies if not tally.outcomes]
    if not empty:
        return None
    ends = [trial.end for tally in empty for trial in tally.trials if trial.end]
    if session.kind == "file" and not any(end.verdict for end in ends):
        return capitalised(ends[-1].reason) if ends else "The log is still being followed"
    if len(empty) == len(tallies) and not ends and (stalled := session.running) and stalled.open_stall:
        return f"Trial {stalled.number} has stalled, and none has ended yet"
    whose = f" of {listed(tally.label for tally in empty)}" if len(tallies) > 1 else ""
    text = f"No valid trial{whose}" + (" yet" if session.state in ("recording", "snapshot") else "")
    if ends:
        telling = next((end for end in ends if end.verdict == "setup"), ends[-1])
        verdict = "" if telling.verdict == "stopped" else f"{telling.verdict}: "
        text += f" ({verdict}{one_line(telling.reason, 300).rstrip('.')})"
    return text


def _without_valid_trials(session: Session, tallies: Sequence[Tally]) -> FailureRates:
    untried = _untried(session, tallies) or ""
    others = sorted((tally for tally in tallies if tally.outcomes), key=lambda tally: -tally.rate.fraction)
    failing = [tally for tally in others if tally.rate.failed]
    if not failing:
        return FailureRates(
            "no-valid-trials", untried, _counts(others[:_MOST_ARMS_NAMED]) if others else None
        )
    named = others if len(others) <= _MOST_ARMS_NAMED else failing[:_MOST_ARMS_NAMED]
    return FailureRates("no-valid-trials", _counts(named) + _unnamed(others, named), untried)


def _unnamed(tallies: Sequence[Tally], named: Sequence[Tally]) -> str:
    names = {tally.arm.name for tally in named}
    rest = [tally for tally in tallies if tally.arm.name not in names]
    if failing := [tally.label for tally in rest if tally.rate.failed]:
        return f" ({listed(failing, 3)} failed too)"
    return f" (no failure in {plural(len(rest), 'other arm')})" if rest else ""


def _without_failures(tallies: Sequence[Tally]) -> FailureRates:
    counts = {tally.rate.valid for tally in tallies}
    scope = plural(min(counts), "trial")
    if len(tallies) > 1:
        scope = f"at least {scope} per arm" if len(counts) > 1 else f"{scope} per arm"
    bound = f"a failure rate above {percent(rate_ruled_out(min(counts)))}"
    # Fewer trials rule out next to nothing.
    ruled_out = f"That rules out {bound} (95%, one-sided)" if min(counts) >= 5 else None
    return FailureRates("no-failures", f"No failures in {scope}", ruled_out)


def _between_arms(tallies: Sequence[Tally], pairwise: PairwiseTest, by_card: bool) -> FailureRates:
    worse, better = pairwise.worse, pairwise.better
    named = tallies if len(tallies) <= _MOST_ARMS_NAMED else (worse, better)
    counts = _counts(sorted(named, key=lambda tally: -tally.rate.fraction)) + _unnamed(tallies, named)
    rates = FailureRates("inconclusive", counts, None, pairwise.p, pairwise.test)
    corrected = f", corrected for {pairwise.pairs} pairs" if pairwise.pairs > 1 else ""
    within = " within each card" if by_card else ""
    evidence = f"{_TEST_NAMES[pairwise.test]}{within}, p = {pairwise.p:.2g}{corrected}"
    if pairwise.decided:
        than = f" than {better.label}" if len(tallies) > 2 else ""
        text = f"So {worse.label} is worse{than} ({evidence})"
        return replace(rates, kind="differ", statistics=text, worse=worse.arm.name)
    high, low = worse.rate.fraction, better.rate.fraction
    if high == low:
        return _alike(tallies, rates)
    needed = trials_needed(high, low, ALPHA / pairwise.pairs)
    if is_factorial(tallies):
        return replace(rates, statistics="No factor stands out yet", trials_needed=needed)
    text = f"The comparison is inconclusive ({evidence}); a plan of about {needed} trials per arm would tell"
    if not low and (clean := clean_trials_needed(high)) > better.rate.valid:
        text += f", and {better.label} needs {clean} clean trials to rule out a {percent(high)} rate"
    return replace(rates, statistics=text, trials_needed=needed)


def _alike(tallies: Sequence[Tally], rates: FailureRates) -> FailureRates:
    rate = tallies[0].rate
    if any(tally.rate != rate for tally in tallies):
        return replace(rates, statistics="There is no difference between the arms' rates in sight")
    subject = "Both arms" if len(tallies) == 2 else f"All {len(tallies)} arms"
    counts = f"{subject} {_verb(tallies)} in {rate.failed} of {plural(rate.valid, 'trial')}"
    return replace(rates, counts=counts)


def _verb(tallies: Sequence[Tally]) -> str:
    verdicts = {verdict for tally in tallies for verdict, _ in tally.failures}
    return _VERBS.get(verdicts.pop(), "failed") if len(verdicts) == 1 else "failed"


def _counts(tallies: Sequence[Tally], alone: bool = False) -> str:
    first, *rest = tallies
    subject = "It" if alone and not first.arm.factors else first.label
    return ", ".join(
        [
            f"{subject} {_verb(tallies)} in {first.rate.failed} of {plural(first.rate.valid, 'trial')}",
            *(f"{tally.label} in {tally.rate.failed} of {tally.rate.valid}" for tally in rest),
        ]
    )
