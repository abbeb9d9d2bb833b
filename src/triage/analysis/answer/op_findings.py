"""What a session's op logs show, from the findings that its journal keeps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from triage.analysis.cards.names import card_names
from triage.model.ops import Op, OpComparison
from triage.session.model import Session, Trial
from triage.text.humanize import plural

_SCOPES = ("trials", "cards", "arms")
_MOST_PLACES = 4


@dataclass(frozen=True)
class OpFindings:
    # The one to show. A difference comes before none, and one between trials before one between arms.
    comparison: OpComparison | None = None
    # A clause that states it, also if it found no difference.
    text: str | None = None
    # Whether bits differ that must agree: those of one arm's trials, and all under --same-digests.
    is_failure: bool = False
    # The first trial that has a nan or inf, and a clause that states it.
    nan_trial: Trial | None = None
    nan_text: str | None = None

    @property
    def first_difference(self) -> Op | None:
        difference = self.comparison and self.comparison.difference
        return difference.op if difference else None

    @property
    def first_nan(self) -> Op | None:
        return self.nan_trial.ops.first_nan if self.nan_trial and self.nan_trial.ops else None

    @property
    def failure(self) -> str | None:
        return self.text if self.is_failure else None


def op_findings(session: Session) -> OpFindings:
    comparison = min(session.op_comparisons, key=_precedence, default=None)
    nan_trial = next((trial for trial in session.trials if trial.ops and trial.ops.first_nan), None)
    nan = nan_trial and nan_trial.ops and nan_trial.ops.first_nan
    return OpFindings(
        comparison,
        _session_text(session, comparison) if comparison else _without_comparison(session),
        comparison is not None and is_failure(session, comparison),
        nan_trial,
        f"{nan.text} (trial {nan_trial.number})" if nan and nan_trial else None,
    )


def differing_ops(session: Session) -> str | None:
    """A sentence on how often each op was the first to differ, once more than two trials were compared."""
    own = [each for each in session.op_comparisons if each.scope == "trials" and each.compared]
    places = Counter(each.difference.op.phrase for each in own if each.difference)
    if len(own) < 2 or not places:
        return None
    counts = "; ".join(f"{count} in {phrase}" for phrase, count in places.most_common(_MOST_PLACES))
    where = "each time first in that op" if len(places) == 1 else f"first in these ops: {counts}"
    return f"Of {len(own)} trials that were compared with an earlier one, {places.total()} differed, {where}."


def is_failure(session: Session, comparison: OpComparison) -> bool:
    """Arms and cards may compute other bits on purpose."""
    return comparison.difference is not None and (comparison.scope == "trials" or session.plan.same_digests)


def difference_of(session: Session, trial: Trial) -> OpComparison | None:
    """How a trial's bits differ from those of an earlier trial of its arm on its card, if they do."""
    own = (each for each in reversed(session.op_comparisons) if each.right == trial.number)
    return next((each for each in own if each.scope == "trials" and each.difference), None)


def side_names(session: Session, comparison: OpComparison) -> tuple[str, str]:
    """Such as `trial 1`, or `card 3 (trial 4)`."""

    def name(number: int) -> str:
        trial = session.trial(number)
        if trial is None or comparison.scope == "trials":
            return f"trial {number}"
        if comparison.scope == "cards":
            return f"{_card_name(session, trial)} (trial {number})"
        return f"{session.plan.label(trial.arm)} (trial {number})"

    return name(comparison.left), name(comparison.right)


def comparison_text(comparison: OpComparison, sides: Sequence[str]) -> str:
    """A clause that states one comparison."""
    between = " and ".join(sides)
    if comparison.difference:
        return f"between {between}, {comparison.difference.op.text}"
    if not comparison.compared:
        return f"{between} have no hashed op in common, so their bits were not compared"
    return f"{between} {_agreement([comparison])}"


def _precedence(comparison: OpComparison) -> tuple[bool, bool, int]:
    scope = _SCOPES.index(comparison.scope) if comparison.scope in _SCOPES else len(_SCOPES)
    return comparison.difference is None, not comparison.compared, scope


def _session_text(session: Session, comparison: OpComparison) -> str:
    sides = side_names(session, comparison)
    if comparison.difference and comparison.scope == "trials":
        trial, (earlier, later) = session.trial(comparison.right), sorted((comparison.left, comparison.right))
        arm = f" of {session.plan.label(trial.arm)}" if trial and len(session.plan.arms) > 1 else ""
        card = f" on {_card_name(session, trial)}" if trial and session.plan.spreads_over_cards else ""
        return f"{comparison.difference.op.text} (trials {earlier} and {later}{arm}{card})"
    if comparison.difference and (odd := _odd_card(session, comparison)):
        return f"{_card_name(session, odd)} alone gives other bits: {comparison.difference.op.text}"
    if comparison.difference or not comparison.compared:
        return comparison_text(comparison, sides)
    agreeing = [each for each in session.op_comparisons if each.compared]
    trials = {number for each in agreeing for number in (each.left, each.right)}
    has_gaps = any(trial.ops and trial.ops.has_gaps for trial in session.trials if trial.number in trials)
    gaps = ", but the logs do not cover the whole run" if has_gaps else ""
    return f"{plural(len(trials), 'trial')} {_agreement(agreeing)}{gaps}"


def _without_comparison(session: Session) -> str | None:
    passed = [trial for trial in session.trials if trial.verdict == "pass"]
    if (
        session.plan.ops != "hash"
        or not passed
        or any(each.ops and each.ops.hashed for each in session.trials)
    ):
        return None
    return "no output of a torch or ttnn op was hashed, so no bits were compared"


def _card_name(session: Session, trial: Trial) -> str:
    return card_names(session).get(trial.card, "a card")


def _odd_card(session: Session, comparison: OpComparison) -> Trial | None:
    """The one of its two trials whose card differs, if all other cards, two or more, are known to agree."""
    left, right = session.trial(comparison.left), session.trial(comparison.right)
    if comparison.scope != "cards" or not (left and right):
        return None
    trials = {each.number: each for each in session.trials if each.arm == left.arm}
    pairs = [each for each in session.op_comparisons if each.scope == "cards" and each.left in trials]
    cards = {trials[number].card for each in pairs for number in (each.left, each.right) if number in trials}
    for odd, usual in ((left, right), (right, left)):
        if len(cards) > 2 and _cards_like(usual, trials, pairs) == cards - {odd.card}:
            return odd
    return None


def _cards_like(first: Trial, trials: Mapping[int, Trial], pairs: Sequence[OpComparison]) -> set[int]:
    """Which trials were held against each other depends on the order in which they ended."""
    links = [{each.left, each.right} for each in pairs if each.compared and not each.difference]
    by_digest: dict[str, set[int]] = {}
    for number, trial in trials.items():
        if trial.ops and trial.ops.digest:
            by_digest.setdefault(trial.ops.digest, set()).add(number)
    links += by_digest.values()
    alike = {first.number}
    while more := {number for link in links if link & alike for number in link} - alike:
        alike |= more
    return {trials[number].card for number in alike if number in trials}


def _agreement(comparisons: Sequence[OpComparison]) -> str:
    fewest, most = (pick(each.compared for each in comparisons) for pick in (min, max))
    count = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    unused = (
        ", apart from outputs that no result depends on"
        if any(each.passed_over for each in comparisons)
        else ""
    )
    return f"gave the same bits in {count} compared {'op' if most == 1 else 'ops'}{unused}"
