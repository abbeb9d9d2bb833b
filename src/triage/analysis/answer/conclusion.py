"""The first line of every view: the answer to the plan's question, then the statistics and the caveats."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from triage.analysis.answer.observations import Observations
from triage.analysis.answer.repro_findings import findings_text
from triage.analysis.arms.failure_rates import ConclusionKind, FailureRates, failure_rates
from triage.analysis.arms.pairwise import Test
from triage.analysis.cards.table import ODD_CARD_REMEDY
from triage.analysis.failures.timeouts import tripped_timeout
from triage.analysis.trial.stats import stats_of
from triage.model.finding import ANSWER, CAUSE, DETAIL, SYMPTOM
from triage.model.journal import TrialEnded
from triage.session.model import Session
from triage.text.humanize import capitalised, listed, plural
from triage.text.sanitize import one_line

_MOST_FINDINGS = 3
_LONGEST_CAUSE = 560
_LONGEST_SENTENCE = 800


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
    # The first sentence of the text.
    headline: str = ""


def conclude(seen: Observations) -> Conclusion:
    session = seen.session
    if session.plan.search:
        return _of_search(seen)
    rates = failure_rates(session, seen.tallies)
    if session.plan.job and session.trials and (end := session.trials[-1].end):
        return _of_job(seen, rates.kind, end)
    if seen.failures:
        kind, answer = rates.kind, _with_failures(seen, rates)
    elif _has_changed_bits(seen):
        kind, answer = (
            "digests-vary",
            [*map(capitalised, _bits(seen)), "No trial failed", findings_text(seen.tallies)],
        )
    else:
        kind, answer = rates.kind, _without_failures(seen, rates)
    if seen.tests and seen.tests.priority > DETAIL:
        answer.insert(1, seen.tests.text)
    if _leads_with_unseen(seen):
        answer.insert(0, capitalised(seen.unseen or ""))
    headline, *rest = _sentences(session, [*answer, *map(capitalised, _caveats(seen))])
    text = " ".join([headline, *rest])
    return Conclusion(kind, text, rates.p, rates.test, rates.worse, rates.trials_needed, headline)


def _of_job(seen: Observations, kind: ConclusionKind, end: TrialEnded) -> Conclusion:
    """One look at a running job has no rate."""
    lead = {"hang": "The job is stuck: ", "setup": "It cannot be told whether the job is stuck: "}
    answer = capitalised(lead.get(end.verdict or "", "") + end.reason)
    sentences = _sentences(seen.session, [answer, *map(capitalised, _bits(seen))])
    return Conclusion(kind, " ".join(sentences), headline=sentences[0])


def _of_search(seen: Observations) -> Conclusion:
    session, state = seen.session, seen.session.search
    kind: ConclusionKind = "inconclusive"
    if state and state.status == "found":
        kind = "differ"
    elif not any(trial.valid for trial in session.trials):
        kind = "no-valid-trials"
    elif not any(trial.failed for trial in session.trials):
        kind = "no-failures"
    answer = (state and state.text) or "The search has no result yet"
    sentences = _sentences(session, [*answer.splitlines(), *map(capitalised, _caveats(seen))])
    return Conclusion(kind, " ".join(sentences), headline=sentences[0])


def _sentences(session: Session, texts: Iterable[str | None]) -> list[str]:
    """Each is cut by itself, so that a long cause cannot push out a caveat."""
    first, *rest = (f"{one_line(text, _LONGEST_SENTENCE).removesuffix('.')}." for text in texts if text)
    return [f"Simulated: {first}" if session.plan.simulated else first, *rest]


def _with_failures(seen: Observations, rates: FailureRates) -> list[str | None]:
    """A failure always comes before what the repro says of itself."""
    first, findings = seen.failures[0], findings_text(seen.tallies)
    cause, stated = first.cause, stats_of(first.example).finding
    if first.verdict == "mismatch" and stated and not stated.ok and findings:
        cause, findings = findings, None
    # One rate for all cards says nothing once they are known to differ.
    is_about_cards = seen.cards.worse > 0 and len(seen.tallies) == 1
    counts, statistics = ("The failure", None) if is_about_cards else (rates.counts, rates.statistics)
    failure = ": ".join(filter(None, [counts, one_line(cause, _LONGEST_CAUSE)])) + _other_failures(seen)
    # The op is the cause of a mismatch, and only a second finding beside a hang or a crash.
    leading = max((finding.priority for finding in seen.findings), default=0)
    is_op_first = leading >= (CAUSE if first.verdict == "mismatch" else ANSWER)
    if is_op_first:
        answer = [*map(capitalised, _bits(seen)), failure]
    else:
        answer = [failure, *(f"Also, {clause}" for clause in _bits(seen))]
    cards = seen.cards
    if cards.worse:
        # More trials would not tell apart arms that fail for the card's sake.
        statistics = statistics if rates.kind == "differ" else ODD_CARD_REMEDY
        return [capitalised(_standing_out(cards.worse, cards.failures)), *answer, findings, statistics]
    return [*answer, findings, capitalised(cards.failures or ""), statistics]


def _other_failures(seen: Observations) -> str:
    first, *others = seen.failures
    named = [
        f"{group.failure} in {len(group.trials)}"
        if group.verdict == first.verdict
        else plural(len(group.trials), group.verdict)
        for group in others
    ]
    return f" ({plural(len(first.trials), 'trial')}; also {listed(named, 3)})" if others else ""


def _without_failures(seen: Observations, rates: FailureRates) -> list[str | None]:
    if rates.kind == "no-valid-trials":
        found = [*map(capitalised, _bits(seen)), findings_text(seen.tallies)]
        # A log seldom shows a pass, so what it does show comes first.
        is_log = seen.session.kind == "file"
        return [*found, rates.counts] if is_log else [rates.counts, rates.statistics, *found]
    if answer := [*map(capitalised, _bits(seen)), *filter(None, [findings_text(seen.tallies)])]:
        return [*answer, rates.counts, rates.statistics]
    is_stable = all(digests.state == "stable" for digests in seen.digests.values())
    return [rates.counts + (", and the digests are stable" if is_stable else ""), rates.statistics]


def _has_changed_bits(seen: Observations) -> bool:
    """Arms that --until-fail kept from running are beside the point, but not arms that could not run."""
    if seen.bits_vary:
        return all(tally.outcomes for tally in seen.tallies if tally.trials)
    return all(tally.outcomes for tally in seen.tallies) and _change_in_stopped_trial(seen) is not None


def _change_in_stopped_trial(seen: Observations) -> str | None:
    """It has no verdict of its own, but its digests still count."""
    changes = (each.text for each in seen.digests.values() if each.state == "varies-within-trial")
    change = None if seen.failures else next(changes, None)
    return change and f"the digests disagree: {change}"


def _bits(seen: Observations) -> list[str]:
    """Clauses on what is known of the bits, the most precise first."""
    cards = seen.cards.bits
    digests = seen.digests_failure or _change_in_stopped_trial(seen)
    # The leading comparison speaks for the others.
    stated = [
        found for found in seen.findings if found.priority > DETAIL or (found.is_failure and not found.pair)
    ]
    del stated[_MOST_FINDINGS:]
    clauses = [
        cards and cards.odd is not None and _standing_out(1, cards.text),
        *(finding.text for finding in stated if finding.priority >= SYMPTOM),
        digests if not cards or digests != cards.text else None,
        cards and cards.odd is None and cards.text,
        *(finding.text for finding in stated if finding.priority < SYMPTOM),
    ]
    return [clause for clause in clauses if isinstance(clause, str)]


def _standing_out(count: int, text: str | None) -> str:
    return f"{'one card stands' if count == 1 else f'{count} cards stand'} out: {text}"


def _caveats(seen: Observations) -> Iterator[str]:
    session = seen.session
    if seen.cards.retirements:
        yield f"{plural(len(seen.cards.retirements), 'card')} retired"
    if seen.unseen and not _leads_with_unseen(seen):
        yield seen.unseen
    provoked = seen.failures if session.plan.provoke else ()
    if place := next(filter(None, (tripped_timeout(group.example, ()) for group in provoked)), None):
        yield f"the delays of --provoke may only have tripped a timeout of the script's own at {place}"
    unstarted = sum(trial.verdict == "setup" for trial in session.trials)
    if unstarted and not session.plan.search and all(tally.outcomes for tally in seen.tallies):
        yield f"{plural(unstarted, 'more trial')} could not start"
    evidence = (group.evidence for group in seen.failures if group.evidence)
    if why := next(filter(None, (taken.dump_failure for taken in evidence)), None):
        yield f"the device dump failed: {why}"
    if unreset := sum(trial.start.after_dirty for trial in session.trials):
        yield f"{plural(unreset, 'trial')} ran after a dirty ending with no reset and may be tainted"


def _leads_with_unseen(seen: Observations) -> bool:
    """Tells whether the answer would else begin like that of a plan that passed."""
    is_clean = not (seen.failures or _has_changed_bits(seen))
    return (
        is_clean
        and seen.unseen is not None
        and all(tally.outcomes for tally in seen.tallies if tally.trials)
        and any(tally.trials for tally in seen.tallies)
    )
