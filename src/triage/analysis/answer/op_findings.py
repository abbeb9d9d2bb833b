"""Adds up what was found about pairs of trials, and what their op logs could not see. It knows no check."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from triage.agent._triage_agent.probe_table import chosen_probes
from triage.analysis.cards.names import card_names
from triage.analysis.stacks.collectives import COLLECTIVE
from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Bullets, with_content
from triage.model.command import hashes_ops
from triage.model.finding import CAUSE, DETAIL, REMARK, Finding, merged
from triage.model.op_findings import OPS_CHECKED, op_finding
from triage.model.ops import TrialPair
from triage.session.model import Session, Trial
from triage.text.humanize import listed, plural

_SCOPES = ("trials", "cards", "arms")
_MOST_PLACES = 4
_GAPS = ", but the logs do not cover the whole run"

Comparisons = Sequence[tuple[TrialPair, Finding]]


def op_findings(session: Session) -> Iterator[Finding]:
    """Yield the findings of the session's trials, each with the trials or cards that it is about."""
    stored = [finding for trial in session.trials for finding in trial.findings]
    if comparisons := [(finding.pair, finding) for finding in stored if finding.pair]:
        yield from _of_comparisons(session, comparisons)
    elif hashed_nothing(session):
        text = "no output of a torch or ttnn op was hashed, so no bits were compared"
        yield op_finding("not-compared", None, REMARK, text=text)
    if checked_nothing(session):
        yield op_finding("not-checked", None, REMARK, text="no torch or ttnn op could be checked")
    for finding in merged(finding for finding in stored if not finding.pair):
        iteration = _iteration(finding, session.trial(finding.trials[0]))
        when = "" if iteration is None else f", iteration {iteration}"
        is_said = finding.kind == COLLECTIVE
        which = (
            ""
            if is_said and len(session.trials) == 1
            else f" (trial {finding.trials[0]}{'' if is_said else when})"
        )
        yield replace(finding, text=finding.text + which, iteration=iteration)
    noted: dict[str, list[int]] = {}
    for trial in session.trials:
        for note in trial.ops.notes if trial.ops else ():
            noted.setdefault(note.removesuffix("."), []).append(trial.number)
    for note, numbers in noted.items():
        text = f"{'trials' if numbers[1:] else 'trial'} {listed(map(str, numbers))}: {note}"
        yield op_finding("op-log-note", None, DETAIL, text=text, trials=tuple(numbers))


def _iteration(finding: Finding, trial: Trial | None) -> int | None:
    """Work out the iteration from the number of the call, if each iteration makes equally many."""
    stats = stats_of(trial) if trial else None
    match finding.data.get("calls"):
        case [int(call), int(calls)] if stats and stats.series and (count := stats.series[0].iterations):
            first = stats.series[0].last_iteration - count + 1
            # The last iteration may have ended the run before it was reported.
            done = next((done for done in (count, count + 1) if calls and calls % done == 0), None)
            if done and first in (0, 1):
                return first + call * done // calls
    return finding.iteration


def comparison_text(pair: TrialPair, finding: Finding, sides: Sequence[str]) -> str:
    """Return a clause that states one comparison."""
    between = " and ".join(sides)
    if finding.call:
        return f"between {between}, {finding.text}"
    if not pair.compared:
        return f"the bits of {between} were not compared"
    return f"{between} {_agreement([pair])}{_GAPS if pair.has_gaps else ''}"


def _of_comparisons(session: Session, comparisons: Comparisons) -> Iterator[Finding]:
    """Yield the leading comparison, and then the other ops that differed first as details."""

    def precedence(comparison: tuple[TrialPair, Finding]) -> tuple[bool, bool, int]:
        pair, finding = comparison
        return finding.call is None, not pair.compared, (*_SCOPES, pair.scope).index(pair.scope)

    (pair, first), *others = sorted(comparisons, key=precedence)
    blocks = with_content([*first.blocks, Bullets([*_counts_by_op(comparisons)])])
    text = _leading_text(session, pair, first, comparisons)
    yield replace(first, text=text, priority=CAUSE if first.call else REMARK, blocks=blocks)
    for finding in merged(finding for _, finding in others if finding.call):
        assert finding.pair
        text = comparison_text(finding.pair, finding, _side_names(session, finding.pair))
        yield replace(finding, text=text, priority=DETAIL)


def _counts_by_op(comparisons: Comparisons) -> Iterator[str]:
    """Say how often each op was the first to differ, once more than two trials were compared."""
    own = [finding for pair, finding in comparisons if pair.scope == "trials" and pair.compared]
    places = Counter(finding.call.phrase for finding in own if finding.call)
    if len(own) > 1 and places:
        counts = "; ".join(f"{count} in {phrase}" for phrase, count in places.most_common(_MOST_PLACES))
        where = "each time first in that op" if len(places) == 1 else f"first in these ops: {counts}"
        compared = f"Of {len(own)} trials that were compared with an earlier one"
        yield f"{compared}, {places.total()} differed, {where}."


def _side_names(session: Session, pair: TrialPair) -> list[str]:
    """Return names such as `trial 1`, or `card 3 (trial 4)`."""

    def name(number: int) -> str:
        trial = session.trial(number)
        if trial is None or pair.scope == "trials":
            return f"trial {number}"
        label = _card_name(session, trial) if pair.scope == "cards" else session.plan.label(trial.arm)
        return f"{label} (trial {number})"

    return [name(pair.left), name(pair.right)]


def _leading_text(session: Session, pair: TrialPair, finding: Finding, comparisons: Comparisons) -> str:
    if finding.call and pair.scope == "trials":
        trial, (earlier, later) = session.trial(pair.right), sorted((pair.left, pair.right))
        arm = f" of {session.plan.label(trial.arm)}" if trial and len(session.plan.arms) > 1 else ""
        card = f" on {_card_name(session, trial)}" if trial and session.plan.spreads_over_cards else ""
        return f"{finding.text} (trials {earlier} and {later}{arm}{card})"
    if finding.call and (odd := _odd_card(session, pair, comparisons)):
        return f"{_card_name(session, odd)} alone gives other bits: {finding.text}"
    if finding.call or not pair.compared:
        return comparison_text(pair, finding, _side_names(session, pair))
    agreeing = [other for other, _ in comparisons if other.compared]
    numbers = {number for other in agreeing for number in (other.left, other.right)}
    text = f"{plural(len(numbers), 'trial')} {_agreement(agreeing)}"
    if missed := len({other.right for other, _ in comparisons} - numbers):
        return f"{text}, but {plural(missed, 'trial')} could not be compared"
    has_gaps = any(trial.ops and trial.ops.has_gaps for trial in session.trials if trial.number in numbers)
    return text + _GAPS if has_gaps or any(other.has_gaps for other in agreeing) else text


def hashed_nothing(session: Session) -> bool:
    has_passed = hashes_ops(session.plan) and any(trial.verdict == "pass" for trial in session.trials)
    return has_passed and not any(
        trial.findings or (trial.ops and trial.ops.hashed) for trial in session.trials
    )


def checked_nothing(session: Session) -> bool:
    probes = chosen_probes(session.plan.ops) or {}
    has_passed = any(trial.verdict == "pass" for trial in session.trials)
    is_asked = has_passed and bool(probes.keys() & {"twice", "golden", "watch"})
    return is_asked and not any(trial.finding(OPS_CHECKED) for trial in session.trials)


def _card_name(session: Session, trial: Trial) -> str:
    return card_names(session).get(trial.card, "a card")


def _odd_card(session: Session, pair: TrialPair, comparisons: Comparisons) -> Trial | None:
    """Return the one of its two trials whose card differs, if two or more other cards all agree."""
    left, right = session.trial(pair.left), session.trial(pair.right)
    if pair.scope != "cards" or not (left and right):
        return None
    trials = {trial.number: trial for trial in session.trials if trial.arm == left.arm}
    across = [
        (other, found) for other, found in comparisons if other.scope == "cards" and other.left in trials
    ]
    numbers = {number for other, _ in across for number in (other.left, other.right)}
    cards = {trials[number].card for number in numbers & trials.keys()}
    links = [{other.left, other.right} for other, found in across if other.compared and not found.call]
    for odd, usual in ((left, right), (right, left)):
        if len(cards) > 2 and _cards_like(usual, trials, links) == cards - {odd.card}:
            return odd
    return None


def _cards_like(first: Trial, trials: Mapping[int, Trial], links: list[set[int]]) -> set[int]:
    """Return the cards that agree with a trial, whichever trials happened to be held against each other."""
    by_digest: dict[str, set[int]] = {}
    for number, trial in trials.items():
        if trial.ops and trial.ops.digest:
            by_digest.setdefault(trial.ops.digest, set()).add(number)
    alike, links = {first.number}, [*links, *by_digest.values()]
    while more := {number for link in links if link & alike for number in link} - alike:
        alike |= more
    return {trials[number].card for number in alike if number in trials}


def _agreement(pairs: Sequence[TrialPair]) -> str:
    fewest, most = (pick(pair.compared for pair in pairs) for pick in (min, max))
    count = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    unused = ", apart from outputs that no result depends on" * any(pair.passed_over for pair in pairs)
    return f"gave the same bits in {count} compared {'op' if most == 1 else 'ops'}{unused}"
