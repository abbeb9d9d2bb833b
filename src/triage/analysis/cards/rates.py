"""Does one card fail more than the rest?"""

from collections.abc import Sequence

from triage.analysis.arms.tally import Tally
from triage.analysis.stats.proportions import ALPHA, Rate
from triage.analysis.stats.stratified import excess_p


def worse_cards(tallies: Sequence[Tally]) -> dict[int, float]:
    """Each card that does, with its p-value after Bonferroni's correction for the number of cards.

    A card is held against the rest arm by arm, so one that ran more of a bad arm is not blamed for it.
    """
    cards = {card for tally in tallies for card in tally.rates_by_card}
    suspects = {card for tally in tallies for card, rate in tally.rates_by_card.items() if rate.failed}
    if len(cards) < 2:
        return {}
    corrected = {card: len(cards) * excess_p([_table(tally, card) for tally in tallies]) for card in suspects}
    return {card: p for card, p in sorted(corrected.items()) if p <= ALPHA}


def _table(tally: Tally, card: int) -> tuple[Rate, Rate]:
    own, every = tally.rates_by_card.get(card, Rate(0, 0)), tally.rate
    return own, Rate(every.failed - own.failed, every.valid - own.valid)
