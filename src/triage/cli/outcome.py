"""What a run leaves on stdout."""

from __future__ import annotations

from collections.abc import Iterator

from triage.analysis.cards.table import CardSummary
from triage.analysis.stats.proportions import Rate
from triage.analysis.summary import ArmSummary, Summary
from triage.report.summary_json import summary_text
from triage.report.wording import card_remark
from triage.session.layout import bundle_path
from triage.text.humanize import milliseconds, plural
from triage.text.sanitize import one_line


def print_outcome(summary: Summary, as_json: bool) -> None:
    print(summary_text(summary) if as_json else "".join(f"{line}\n" for line in _lines(summary)), end="")


def _lines(summary: Summary) -> Iterator[str]:
    session = summary.session
    yield summary.conclusion.text
    if session.search and session.search.command:
        yield f"  {one_line(session.search.command, 4096)}"
    arms = () if session.plan.search else summary.arms
    names = [one_line(arm.name) for arm in arms]
    for name, arm in zip(names, arms, strict=True):
        yield f"  {name:{max(map(len, names))}}  {_arm_text(arm)}"
    if session.plan.spreads_over_cards:
        yield from map(_card_line, summary.cards.cards)
    for place in summary.places:
        if frame := place.frame:
            source = f": {frame.source}" if frame.source else ""
            yield one_line(
                f"{plural(len(place.trials), 'hang')} at {frame.location} in {frame.function}{source}"
            )
        if text := place.text:
            yield f"  Trial {place.trials[0].number}: {one_line(text, 600)}"
    ratios = summary.latency_ratios
    # Of many cases, only those that show something; the report has them all.
    yield from (one_line(ratio.text, 600) for ratio in ratios if ratio.winner or len(ratios) == 1)
    yield from (f"Note: {note}" for note in summary.notes)
    path = one_line(str(session.path), 4096)
    if session.state == "recording":
        yield f"Still recording. Attach again with `triage open {path}`, or end it with `triage stop`."
        return
    yield f"Session: {path}"
    if bundle_path(session.path).is_file():
        yield f"Bundle:  {path}.zip"


def _card_line(card: CardSummary) -> str:
    name = one_line(f"card {card.label}" if card.id else card.label)
    return f"  {name}  " + "; ".join(filter(None, [_rate_text(card.rate), card_remark(card)]))


def _rate_text(rate: Rate) -> str:
    return f"{rate.failed}/{rate.valid} failed ({rate.interval_text})" if rate.valid else "no valid trial"


def _arm_text(arm: ArmSummary) -> str:
    parts = [_rate_text(arm.tally.rate)]
    parts += [arm.breakdown, f"digests {arm.digests.state.replace('-', ' ').replace('varies', 'vary')}"]
    parts += [f"{milliseconds(each.p50)} ms" for each in arm.latency if len(arm.latency) == 1]
    return "; ".join(filter(None, parts))
