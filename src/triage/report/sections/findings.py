"""What happened: the conclusion, the rates of the arms and the cards, and the trials."""

import time
from collections.abc import Iterator

from triage.analysis.answer.notes import untold_notes
from triage.analysis.answer.summary import ArmSummary, Summary
from triage.analysis.cards.names import card_labels
from triage.analysis.cards.table import CardSummary
from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Block, Bullets, Folded, Paragraph, leading_rows, table
from triage.report.wording import MOST_LEADING, card_remark, plan_title, rate_text, verdict_sign, verdict_word
from triage.session.model import Session
from triage.text.humanize import duration, listed, milliseconds, plural

SIMULATED = "This session is simulated: it ran on no real device, and says nothing about one."

_UNFINISHED = {
    "recording": "The session was still recording, so these figures may change.",
    "snapshot": "This bundle was made while the session was still recording.",
}
_LONGEST_STRIP = 60
_MOST_NOTES = 5
_CARD_COLUMNS = (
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


def title(session: Session) -> str:
    return f"{plan_title(session.plan)}: triage report"


def _utc(t: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(min(max(t, 0), 1e11)))


def lead(summary: Summary) -> Iterator[Block]:
    session = summary.session
    yield Paragraph(summary.conclusion.text, strong=True)
    if session.plan.simulated:
        yield Paragraph(SIMULATED)
    yield Paragraph(_UNFINISHED.get(session.state, ""))


def rates(summary: Summary, strips: bool = True) -> Iterator[Block]:
    arms = summary.failed_first_arms
    columns = ("Arm", "Failed", "95% interval", "Trials in order", "How they ended", "Digests")
    failing = [position for position, arm in enumerate(arms) if arm.has_failed]
    whole = table(columns, (_rate_row(arm, strips) for arm in arms), failing)
    yield from leading_rows(whole, MOST_LEADING, f"All {len(arms)} arms")
    words = {
        verdict_sign(trial): verdict_word(trial) + ("" if trial.valid else " (not valid)")
        for trial in summary.session.trials
    }
    if legend := ", ".join(f"{sign} {word}" for sign, word in words.items()):
        yield Paragraph(f"A trial is one launch of the process: {legend}.")
    rows = [
        (each.factor, each.value, rate_text(each.rate), each.rate.interval_text) for each in summary.factors
    ]
    by_factor = table(("Factor", "Value", "Failed, over all arms with it", "95% interval"), rows)
    yield Folded("Failure rates by factor", [by_factor])


def iterations_before_hangs(summary: Summary) -> Bullets:
    return Bullets(
        [
            f"Iterations before each hang of {arm.tally.label}: {listed(map(str, reached), 20)}."
            for arm in summary.arms
            if any(reached := arm.iterations_before_hangs)
        ]
    )


def _rate_row(arm: ArmSummary, with_strip: bool) -> tuple[str, ...]:
    rate, signs = arm.tally.rate, "".join(map(verdict_sign, arm.tally.trials)) if with_strip else ""
    strip = f"{signs[:_LONGEST_STRIP]}…" if len(signs) > _LONGEST_STRIP else signs
    digests = "" if arm.digests.state == "unchecked" else arm.digests.state
    return arm.name, rate_text(rate), rate.interval_text, strip, arm.breakdown, digests


def trials(summary: Summary) -> Iterator[Block]:
    session = summary.session
    cards = card_labels(session) if session.plan.spreads_over_cards else {}
    rows = [
        (
            trial.number,
            cards.get(trial.card),
            session.plan.label(trial.arm),
            verdict_word(trial),
            trial.end and trial.end.phase,
            stats_of(trial).iterations or None,
            duration(trial.end.t - trial.start.t) if trial.end and session.kind != "file" else None,
            trial.end and trial.end.reason,
        )
        for trial in session.trials
    ]
    failing = [position for position, trial in enumerate(session.trials) if trial.failed]
    yield iterations_before_hangs(summary)
    yield table(("Trial", "Card", "Arm", "Verdict", "Phase", "Iterations", "Took", "Reason"), rows, failing)


def notes(summary: Summary) -> Iterator[Block]:
    session = summary.session
    numbers: dict[str, list[str]] = {}
    for trial in session.trials:
        for note in untold_notes(trial, session, summary.notes):
            numbers.setdefault(note, []).append(str(trial.number))
    of_trials = [f"Trial{'s' * (len(which) > 1)} {listed(which)}: {note}" for note, which in numbers.items()]
    changes = [
        f"At {_utc(each.t)} the user {each.request.describe(session.plan.search is not None)}"
        for each in session.requests
        if not each.request.is_own
    ]
    waiting = [f"Waiting: {wait.text}" for wait in session.waits.values()]
    every = [*waiting, *summary.notes, *changes, *of_trials]
    yield Bullets(every[:_MOST_NOTES])
    yield Folded("More notes", [Bullets(every[_MOST_NOTES:])])


def provenance(session: Session) -> str:
    count, version = plural(len(session.trials), "trial"), session.header.triage
    if session.kind == "file":
        return f"{count}, read from a bare log. Nothing is known of the command or the machine."
    return f"{count}, recorded from {_utc(session.header.created)} by triage {version}."


def cards(summary: Summary) -> Iterator[Block]:
    every = summary.failed_first_cards
    if not (summary.session.plan.spreads_over_cards and every):
        return
    failing = [position for position, card in enumerate(every) if card.rate.failed or card.odd]
    whole = table(_CARD_COLUMNS, (_card_row(summary, card) for card in every), failing)
    yield from leading_rows(whole, MOST_LEADING, f"All {len(every)} cards")
    if len(summary.arms) > 1:
        yield Paragraph("A card's rate is over all arms. The arms are compared only within a card.")


def _card_row(summary: Summary, card: CardSummary) -> tuple[str | None, ...]:
    device, latencies = card.device, card.latency_by_arm
    labels = {arm.name: f"{arm.tally.label} " if len(summary.arms) > 1 else "" for arm in summary.arms}
    latency = (label + milliseconds(latencies[name]) for name, label in labels.items() if name in latencies)
    facts = (device.bus, device.name, device.details.get("firmware")) if device else (None, None, None)
    figures = (rate_text(card.rate), card.rate.interval_text, ", ".join(latency), listed(card.digests, 3))
    return card.host, card.id, *facts, *figures, card_remark(card)
