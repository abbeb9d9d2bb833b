"""This card or every card: the table of cards."""

from __future__ import annotations

from collections.abc import Iterator

from triage.analysis.answer.summary import Summary
from triage.analysis.cards.table import CardSummary
from triage.model.blocks import Block, Paragraph, leading_rows, table
from triage.report.wording import MOST_LEADING, card_remark, rate_text
from triage.text.humanize import listed, milliseconds

_COLUMNS = (
    "Host",
    "Card",
    "Bus",
    "Kind",
    "Firmware",
    "Failed",
    "95% interval",
    "p50 ms",
    "Digests",
    "Remark",
)


def cards(summary: Summary) -> Iterator[Block]:
    every = summary.failed_first_cards
    if not (summary.session.plan.spreads_over_cards and every):
        return
    failing = [position for position, card in enumerate(every) if card.rate.failed or card.odd]
    whole = table(_COLUMNS, (_row(summary, card) for card in every), failing)
    yield from leading_rows(whole, MOST_LEADING, f"All {len(every)} cards")
    if len(summary.arms) > 1:
        yield Paragraph("A card's rate is over all arms. The arms are compared only within a card.")


def _row(summary: Summary, card: CardSummary) -> tuple[str | None, ...]:
    device, latencies = card.device, card.latency_by_arm
    latency = (
        f"{arm.tally.label} {milliseconds(latencies[arm.name])}"
        if len(summary.arms) > 1
        else milliseconds(latencies[arm.name])
        for arm in summary.arms
        if arm.name in latencies
    )
    facts = (device.bus, device.name, device.details.get("firmware")) if device else (None, None, None)
    figures = (rate_text(card.rate), card.rate.interval_text, ", ".join(latency), listed(card.digests, 3))
    return card.host, card.id, *facts, *figures, card_remark(card)
