"""The one sentence that a session's trials support."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from triage.analysis.cards.table import CardFindings
from triage.analysis.digests import ArmDigests, disagreement
from triage.analysis.pairwise import PairwiseTest, Test, widest_pair
from triage.analysis.stats.proportions import (
    ALPHA,
    clean_trials_needed,
    percent,
    rate_ruled_out,
    trials_needed,
)
from triage.analysis.tally import Tally, ran_as_written
from triage.model.journal import Verdict
from triage.session.model import Session
from triage.text.humanize import listed, plural
from triage.text.sanitize import one_line

ConclusionKind = Literal[
    "differ", "inconclusive", "no-failures", "digests-vary", "single-arm", "no-valid-trials"
]

_VERBS: dict[Verdict | None, str] = {"hang": "hung", "crash": "crashed", "mismatch": "gave a mismatch"}
_TEST_NAMES = {"fisher": "Fisher's exact test", "sequential": "sequential test"}
_MOST_ARMS_NAMED = 5
_CUT_SHORT = {
    "stopped": "was stopped",
    "halted": "halted",
    "needs-reset": "halted for a reset",
    "interrupted": "was interrupted",
}


@dataclass(frozen=True)
class Conclusion:
    kind: ConclusionKind
    text: str
    p: float | None = None
    test: Test | None = None
    # The arm that fails more, once that is shown.
    worse: str | None = None
    # Per arm, in a fresh plan of fixed count, if the rates are as seen.
    trials_needed: int | None = None


def digests_failure(session: Session, digests: Mapping[str, ArmDigests], cards: CardFindings) -> str | None:
    """Digests or op hashes that should agree and do not. `digests` is by the arms' labels."""
    must_agree = session.plan.same_digests
    for comparison in session.op_comparisons:
        if comparison.difference and (must_agree or comparison.scope == "trials"):
            return comparison.difference.op.text
    return disagreement(digests, must_agree) or (cards.bits.text if must_agree and cards.bits else None)


def conclude(
    session: Session, tallies: Sequence[Tally], digests: Mapping[str, ArmDigests], cards: CardFindings
) -> Conclusion:
    if session.plan.search:
        return _of_search(session)
    varies = digests_failure(session, digests, cards)
    conclusion = _unmarked(session, tallies, digests, varies)
    text = conclusion.text
    if varies and conclusion.kind != "digests-vary":
        text += f"; {varies}"
    if cards.failures:
        text += f"; {cards.failures}"
    if cards.bits and cards.bits.text != varies:
        text += f"; {cards.bits.text}"
    if cards.retirements:
        text += f"; {plural(len(cards.retirements), 'card')} retired"
    if cut_short := _cut_short(session, tallies):
        text += f"; {cut_short}"
    if unreset := sum(trial.start.after_dirty for trial in session.trials):
        text += f"; {plural(unreset, 'trial')} ran after a dirty ending with no reset and may be tainted"
    return replace(conclusion, text=_marked(session, text))


def _marked(session: Session, text: str) -> str:
    return one_line(f"{'Simulated: ' if session.plan.simulated else ''}{text.removesuffix('.')}.", 1000)


def _of_search(session: Session) -> Conclusion:
    state = session.search
    kind: ConclusionKind = "inconclusive"
    if state and state.status == "found":
        kind = "differ"
    elif not any(trial.valid for trial in session.trials):
        kind = "no-valid-trials"
    elif not any(trial.failed for trial in session.trials):
        kind = "no-failures"
    return Conclusion(kind, _marked(session, state.text if state else "The search has no result yet"))


def _cut_short(session: Session, tallies: Sequence[Tally]) -> str | None:
    why = session.ending.why if session.ending else session.state
    done = sum(min(tally.counted, session.plan.trials) for tally in tallies)
    planned = session.plan.trials * len(tallies)
    if why not in _CUT_SHORT or done == planned or session.kind == "file":
        return None
    return f"the plan was cut short: it {_CUT_SHORT[why]} after {done} of {plural(planned, 'trial')}"


def _unmarked(
    session: Session, tallies: Sequence[Tally], digests: Mapping[str, ArmDigests], varies: str | None
) -> Conclusion:
    has_failed = any(tally.rate.failed for tally in tallies)
    if not all(tally.outcomes for tally in tallies):
        # Arms that --until-fail kept from running are beside the point.
        if varies and not has_failed and all(tally.outcomes for tally in tallies if tally.trials):
            return Conclusion("digests-vary", f"No trial failed, but {varies}")
        return Conclusion("no-valid-trials", _without_valid_trials(session, tallies))
    test: Test = "fisher" if ran_as_written(session, tallies) else "sequential"
    pairwise = widest_pair(tallies, test)
    if not has_failed:
        clean = _without_failures(tallies, digests, varies)
        return replace(clean, p=pairwise.p, test=test) if pairwise else clean
    if pairwise is None:
        rate = tallies[0].rate
        spread = f" (95% interval {rate.interval_text})" if rate.valid > 1 else ""
        return Conclusion("single-arm", _counts(tallies, alone=True) + spread)
    return _between_arms(tallies, pairwise, session.plan.spreads_over_cards)


def _without_valid_trials(session: Session, tallies: Sequence[Tally]) -> str:
    empty = [tally for tally in tallies if not tally.outcomes]
    ends = [trial.end for tally in empty for trial in tally.trials if trial.end]
    if session.kind == "file" and not any(end.verdict for end in ends):
        return "The log does not show how its run ended, so there is no verdict"
    whose = f" of {listed(tally.label for tally in empty)}" if len(tallies) > 1 else ""
    text = f"No valid trial{whose}" + (" yet" if session.state in ("recording", "snapshot") else "")
    if ends:
        telling = next((end for end in ends if end.verdict == "setup"), ends[-1])
        verdict = f"{telling.verdict}: " if not telling.reason.startswith(f"{telling.verdict} ") else ""
        text += f" ({verdict}{one_line(telling.reason, 160).rstrip('.')})"
    others = sorted((tally for tally in tallies if tally.outcomes), key=lambda tally: -tally.rate.fraction)
    failing = [tally for tally in others if tally.rate.failed]
    if not failing:
        return f"{text}; {_counts(others[:_MOST_ARMS_NAMED])}" if others else text
    named = others if len(others) <= _MOST_ARMS_NAMED else failing[:_MOST_ARMS_NAMED]
    return f"{_counts(named)}{_unnamed(others, named)}; n{text[1:]}"


def _unnamed(tallies: Sequence[Tally], named: Sequence[Tally]) -> str:
    names = {tally.arm.name for tally in named}
    rest = [tally for tally in tallies if tally.arm.name not in names]
    if failing := [tally.label for tally in rest if tally.rate.failed]:
        return f" ({listed(failing)} failed too)"
    return f" (no failure in {plural(len(rest), 'other arm')})" if rest else ""


def _without_failures(
    tallies: Sequence[Tally], digests: Mapping[str, ArmDigests], varies: str | None
) -> Conclusion:
    # A trial that was stopped has no verdict of its own, but its digests still count.
    within = (each.text for each in digests.values() if each.state == "varies-within-trial")
    if varies or (change := next(within, None)):
        return Conclusion(
            "digests-vary", f"No trial failed, but {varies or f'the digests disagree: {change}'}"
        )
    counts = {tally.rate.valid for tally in tallies}
    scope = plural(min(counts), "trial")
    if len(tallies) > 1:
        scope = f"at least {scope} per arm" if len(counts) > 1 else f"{scope} per arm"
    bound = f"a failure rate above {percent(rate_ruled_out(min(counts)))}"
    only = "only " if min(counts) < 5 else ""
    return Conclusion(
        "no-failures", f"No failures in {scope}, which rules out {only}{bound} (95%, one-sided)"
    )


def _between_arms(tallies: Sequence[Tally], pairwise: PairwiseTest, by_card: bool) -> Conclusion:
    worse, better = pairwise.worse, pairwise.better
    named = tallies if len(tallies) <= _MOST_ARMS_NAMED else (worse, better)
    counts = _counts(sorted(named, key=lambda tally: -tally.rate.fraction)) + _unnamed(tallies, named)
    corrected = f", corrected for {pairwise.pairs} pairs" if pairwise.pairs > 1 else ""
    within = " within each card" if by_card else ""
    evidence = f"{_TEST_NAMES[pairwise.test]}{within}, p = {pairwise.p:.2g}{corrected}"
    if pairwise.decided:
        than = f" than {better.label}" if len(tallies) > 2 else ""
        text = f"{counts}: {worse.label} is worse{than} ({evidence})"
        return Conclusion("differ", text, pairwise.p, pairwise.test, worse=worse.arm.name)
    high, low = worse.rate.fraction, better.rate.fraction
    if high == low:
        text = f"{counts}: inconclusive, with no difference between the arms in sight"
        return Conclusion("inconclusive", text, pairwise.p, pairwise.test)
    needed = trials_needed(high, low, ALPHA / pairwise.pairs)
    text = f"{counts}: inconclusive ({evidence}); a plan of about {needed} trials per arm would tell"
    if not low and (clean := clean_trials_needed(high)) > better.rate.valid:
        text += f", and {better.label} needs {clean} clean trials to rule out a {percent(high)} rate"
    return Conclusion("inconclusive", text, pairwise.p, pairwise.test, trials_needed=needed)


def _counts(tallies: Sequence[Tally], alone: bool = False) -> str:
    verdicts = {verdict for tally in tallies for verdict, _ in tally.failures}
    verb = _VERBS.get(verdicts.pop(), "failed") if len(verdicts) == 1 else "failed"
    first, *rest = tallies
    subject = "The repro" if alone and not first.arm.factors else first.label
    return ", ".join(
        [
            f"{subject} {verb} in {first.rate.failed} of {plural(first.rate.valid, 'trial')}",
            *(f"{tally.label} in {tally.rate.failed} of {tally.rate.valid}" for tally in rest),
        ]
    )
