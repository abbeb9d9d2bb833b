"""What each card's trials show, and what that says of the cards."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from triage.analysis.arms.tally import Tally
from triage.analysis.cards.bits import BitsDifference, cards_difference
from triage.analysis.cards.names import card_labels, card_names, latest_starts
from triage.analysis.cards.rates import worse_cards
from triage.analysis.stats.proportions import Rate
from triage.analysis.trial.digests import digest_values
from triage.analysis.trial.stats import stats_of
from triage.model.environment import Device
from triage.session.model import Session, Trial
from triage.text.humanize import listed

ODD_CARD_REMEDY = (
    "Suspect that card before the script: reset it, compare its firmware, or move it to another slot"
)


@dataclass(frozen=True)
class CardSummary:
    label: str
    host: str | None
    id: str | None
    # None for a card that triage could not see.
    device: Device | None
    trials: tuple[Trial, ...]
    # It fails more than the rest, or alone gives other bits.
    odd: bool = False
    # Why it ran no further trial.
    retired: str | None = None

    @property
    def rate(self) -> Rate:
        return _rate(self.trials)

    @property
    def latency_by_arm(self) -> dict[str, float]:
        """Milliseconds: the median over its trials, with the warm-up left out."""
        samples = defaultdict(list)
        for trial in self.trials:
            if trial.end and (latency := stats_of(trial).latency):
                samples[trial.arm].append(latency.steady)
        return {arm: median(values) for arm, values in samples.items()}

    @property
    def digests(self) -> list[str]:
        return sorted({value for trial in self.trials for _, value in digest_values(trial)})


@dataclass(frozen=True)
class CardFindings:
    cards: tuple[CardSummary, ...] = ()
    # Clauses for the conclusion.
    failures: str | None = None
    bits: BitsDifference | None = None
    # Whole sentences.
    retirements: tuple[str, ...] = ()
    # How many fail more than the rest.
    worse: int = 0


def card_findings(session: Session, tallies: Sequence[Tally]) -> CardFindings:
    if not session.plan.spreads_over_cards:
        return CardFindings(_shared_cards(session))
    worse, bits = worse_cards(tallies), cards_difference(session)
    labels, names = card_labels(session), card_names(session)
    trials: dict[int, list[Trial]] = defaultdict(list)
    for trial in session.trials:
        trials[trial.card].append(trial)
    cards = {}
    for card, start in latest_starts(session).items():
        worker, device = session.workers[start.worker], start.devices[0] if len(start.devices) == 1 else None
        is_odd = card in worse or (bits is not None and bits.odd == card)
        retired = worker.end.text if worker.end and worker.is_retired else None
        cards[card] = CardSummary(
            labels[card], start.host, start.device, device, tuple(trials[card]), is_odd, retired
        )
    retirements = (f"Retired {names[card]}: {each.retired}" for card, each in cards.items() if each.retired)
    return CardFindings(
        tuple(cards.values()), _failures_text(session, cards, worse), bits, tuple(retirements), len(worse)
    )


def _shared_cards(session: Session) -> tuple[CardSummary, ...]:
    """The cards of the only worker, each with the trials that saw it. They cannot be told apart."""
    host = session.environment.host.get("name")
    return tuple(
        CardSummary(device.id, host, device.id, device, tuple(_trials_that_saw(session, device)))
        for device in session.environment.devices
    )


def _trials_that_saw(session: Session, device: Device) -> list[Trial]:
    """A trial with no worker is from a version that did not record its cards."""
    starts = ((trial, trial.start) for trial in session.trials)
    return [
        trial for trial, start in starts if not start.worker or device.id in (start.device or "").split(",")
    ]


def _failures_text(session: Session, cards: dict[int, CardSummary], worse: dict[int, float]) -> str | None:
    names, tried = card_names(session), [each for each in cards.values() if each.rate.valid]
    failing = [each for each in tried if each.rate.failed]
    if odd := [card for card in cards if card in worse]:
        rest = _rate([trial for trial in session.trials if trial.card not in worse])
        verb = "fails" if len(odd) == 1 else "fail"
        counts = listed(f"{cards[card].rate.failed} of {cards[card].rate.valid}" for card in odd)
        return (
            f"{listed(names[card] for card in odd)} {verb} more than the rest "
            f"({counts} against {rest.failed} of {rest.valid}, p = {max(worse.values()):.2g})"
        )
    if not failing or len(tried) < 2:
        return None
    if len(failing) == 1:
        name = next(names[card] for card, each in cards.items() if each is failing[0])
        return f"so far only {name} has failed, too seldom to blame it"
    noun = "cards" if all(each.id for each in tried) else "hosts"
    return f"in all, it failed on {len(failing)} of {len(tried)} {noun}, and none stands out"


def _rate(trials: Sequence[Trial]) -> Rate:
    return Rate(sum(trial.failed for trial in trials), sum(trial.valid for trial in trials))
