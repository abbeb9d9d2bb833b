"""Do the cards give the same bits?"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from triage.analysis.cards.names import card_names
from triage.analysis.trial.digests import digest_values
from triage.session.model import Session
from triage.text.humanize import listed


@dataclass(frozen=True)
class BitsDifference:
    text: str
    # The card that alone gives other bits, while two or more others agree.
    odd: int | None


def cards_difference(session: Session) -> BitsDifference | None:
    """Cards of two kinds may differ by design, so this is a failure only under --same-digests."""
    if not session.plan.spreads_over_cards:
        return None
    values: dict[tuple[str, str], dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for trial in session.trials:
        for series, value in digest_values(trial):
            values[trial.arm, series][trial.card].add(value)
    splits = [(key, split) for key, by_card in values.items() if len(split := _cards_by_value(by_card)) > 1]
    if not splits:
        return None
    names, ((arm, series), split) = card_names(session), splits[0]
    case = ", ".join(filter(None, [session.plan.label(arm) if len(session.plan.arms) > 1 else "", series]))
    where = f" in {case}" if case else ""
    odd = {_lone_card(each) for _, each in splits} - {None}
    if len(odd) == 1 and (card := _lone_card(split)) is not None:
        own, usual = sorted(split, key=lambda value: len(split[value]))
        others = f"{usual} on the other {len(split[usual])}"
        return BitsDifference(
            f"{names.get(card)} alone gives other bits{where} ({own}, against {others})", card
        )
    each = (
        f"{value} on {listed((names.get(card, '') for card in cards), 3)}" for value, cards in split.items()
    )
    return BitsDifference(f"the cards' digests differ{where} ({listed(each, 3)})", None)


def _cards_by_value(by_card: Mapping[int, set[str]]) -> dict[str, list[int]]:
    """A card that disagrees with itself has no one value to hold against another's."""
    cards: dict[str, list[int]] = defaultdict(list)
    for card, values in by_card.items():
        if len(values) == 1:
            cards[min(values)].append(card)
    return cards


def _lone_card(split: Mapping[str, list[int]]) -> int | None:
    few, *rest = sorted(split.values(), key=len)
    return few[0] if len(few) == len(rest) == 1 and len(rest[0]) > 1 else None
