"""The Notes tab: every sentence in full, and what the user changed on the way."""

from __future__ import annotations

from triage.analysis.answer.notes import trial_notes
from triage.analysis.answer.summary import ArmSummary
from triage.analysis.trial.digests import digest_letters
from triage.console.styled_text import Line, Span, bullets, labelled, paragraph, section, stacked, wrap
from triage.console.view_state import ViewState
from triage.console.views.marks import time_of_day
from triage.console.views.next_steps import step_lines
from triage.console.views.overview.status import reason
from triage.report.wording import rate_text
from triage.text.humanize import listed, plural

ABOUT = (
    "Notes: the reason and the conclusion in full, warnings, each arm's figures, and your changes of course."
)


def notes(state: ViewState, width: int) -> list[Line]:
    summary, session = state.summary, state.session
    own = trial_notes(state.trial, session) if state.trial else []
    factors = [
        (f"{each.factor}={each.value}", Span(f"{rate_text(each.rate)} ({each.rate.interval_text})"))
        for each in summary.factors
    ]
    changes = [
        (time_of_day(each.t), Span(each.request.describe(state.is_search))) for each in session.requests
    ]
    return stacked(
        section("Session", bullets(summary.notes, width, "warn")),
        [
            *wrap(reason(state), width, 2),
            *bullets([note for note in own if note not in summary.notes], width),
        ],
        section("Conclusion", paragraph(summary.conclusion.text, width)),
        section("Next steps", [line for step in step_lines(state) for line in wrap(step, width, 4)]),
        section("Arms", labelled([(arm.tally.label, Span(_arm_text(arm))) for arm in state.arms], width)),
        section("Failed trials by factor", labelled(factors, width)),
        section("Latency", bullets([ratio.text for ratio in summary.latency_ratios], width)),
        section("Digests of this trial", labelled(_digest_values(state), width)),
        section("Changes of course", labelled(changes, width)),
    )


def _arm_text(arm: ArmSummary) -> str:
    rate, hangs = arm.tally.rate, arm.iterations_before_hangs
    parts = [
        rate_text(rate, " failed"),
        arm.breakdown,
        f"hung after {listed(map(str, hangs))} iterations" if hangs else "",
        f"digests: {arm.digests.text}",
    ]
    return "; ".join(filter(None, parts))


def _digest_values(state: ViewState) -> list[tuple[str, Span]]:
    groups = state.selected_stats.digests if state.selected_stats else ()
    letters = digest_letters(state.session.trials).get(state.case, {})
    return [
        (letters.get(value, "*"), Span(f"{value}  {plural(count, 'check')} from iteration {first}"))
        for value, count, first in ((each.value, each.count, each.first) for each in groups)
    ]
