"""The Notes tab: every sentence in full, and what the user changed on the way."""

from __future__ import annotations

from triage.analysis.digests import digest_letters
from triage.analysis.notes import trial_notes
from triage.analysis.summary import ArmSummary
from triage.console.styled_text import Line, Span, bullets, labelled, paragraph, section, stacked, wrap
from triage.console.view_state import Look
from triage.console.views.marks import time_of_day
from triage.console.views.status import reason
from triage.text.humanize import listed, plural

ABOUT = (
    "Notes: the reason and the conclusion in full, warnings, each arm's figures, and your changes of course."
)


def notes(look: Look, width: int) -> list[Line]:
    summary, session = look.summary, look.session
    own = trial_notes(look.trial, session) if look.trial else []
    factors = [
        (
            f"{each.factor}={each.value}",
            Span(f"{each.rate.failed} of {each.rate.valid} ({each.rate.interval_text})"),
        )
        for each in summary.factors
    ]
    changes = [(time_of_day(each.t), Span(each.request.describe())) for each in session.requests]
    return stacked(
        section("Session", bullets(summary.notes, width, "warn")),
        [*wrap(reason(look), width, 2), *bullets([note for note in own if note not in summary.notes], width)],
        section("Conclusion", paragraph(summary.conclusion.text, width)),
        section("Arms", labelled([(arm.tally.label, Span(_arm_text(arm))) for arm in summary.arms], width)),
        section("Failed trials by factor", labelled(factors, width)),
        section("Latency", bullets([ratio.text for ratio in summary.latency_ratios], width)),
        section("Digests of this trial", labelled(_digest_values(look), width)),
        section("Changes of course", labelled(changes, width)),
    )


def _arm_text(arm: ArmSummary) -> str:
    rate, hangs = arm.tally.rate, arm.iterations_before_hangs
    parts = [
        f"{rate.failed} of {rate.valid} failed" if rate.valid else "no valid trial",
        arm.breakdown,
        f"hung after {listed(map(str, hangs))} iterations" if hangs else "",
        f"digests: {arm.digests.text}",
    ]
    return "; ".join(filter(None, parts))


def _digest_values(look: Look) -> list[tuple[str, Span]]:
    stats = look.stats(look.trial) if look.trial else None
    letters = digest_letters(look.session.trials).get(look.case, {})
    return [
        (
            letters.get(group.value, "*"),
            Span(f"{group.value}  {plural(group.count, 'check')} from iteration {group.first}"),
        )
        for group in (stats.digests if stats else ())
    ]
