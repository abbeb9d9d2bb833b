"""The arms: each one's trials as a strip, its failures, and the interval of its failure rate."""

from triage.analysis.answer.summary import ArmSummary
from triage.analysis.stats.proportions import Rate
from triage.console.styled_text import Line, Page, Span, fit, gap
from triage.console.view_state import ViewState
from triage.console.views.bars import title
from triage.console.views.marks import LEGEND, PLANNED, arm_label, trial_strip
from triage.text.humanize import milliseconds

ABOUT = (
    "Arms: each arm's trials in order, its failed and valid trials, and the 95% interval of its failure "
    f"rate. ▶ is the arm that is running. Click a sign to select its trial.\n{LEGEND}"
)
_SHORTEST_STRIP = 6
_BAR = 16


def arms(state: ViewState, roomy: bool, width: int, _height: int) -> Page:
    summaries = state.arms
    counts = max(len(_count(arm.tally.rate)) for arm in summaries)
    # An interval is slow to compute, and hundreds of arms have few distinct rates.
    interval_texts = {rate: rate.interval_text for rate in {arm.tally.rate for arm in summaries}}
    intervals = max(map(len, interval_texts.values()))
    room = width - counts - intervals - 6
    labels = min(state.longest_label, max(room - _SHORTEST_STRIP, 3))
    running = {trial.arm for trial in state.session.running_trials}
    lines: list[Line] = []
    for arm in summaries:
        rate = arm.tally.rate
        lines.append(
            [
                Span("▶ " if arm.name in running else "  ", "accent"),
                *fit([arm_label(state, arm.name, labels)], labels),
                gap(1),
                *fit(_strip(state, arm, room - labels), max(room - labels, 0)),
                Span(_count(rate).rjust(counts + 1), "bold bad" if rate.failed else "bold"),
                Span(interval_texts[rate].rjust(intervals + 2), "dim"),
            ]
        )
        if roomy and len(summaries) <= 4:
            details = fit([Span(_details(state, arm), "dim")], width - _BAR - 3)
            lines.append([gap(2), *details, gap(1), *_interval_bar(rate, state.arm_style(arm.name))])
    return Page(lines, title("Arms"), [_caption(state)])


def _count(rate: Rate) -> str:
    return f"{rate.failed}/{rate.valid}"


def _caption(state: ViewState) -> Span:
    if pinned := state.session.schedule.pinned:
        return Span(f"staying on {state.label(pinned)}", "warn")
    return Span("failed, 95% interval", "dim")


def _strip(state: ViewState, arm: ArmSummary, room: int) -> Line:
    """The latest trials, then a dot for each that is still planned."""
    trials = arm.tally.trials
    planned = state.session.plan.trials - arm.tally.counted - sum(trial.end is None for trial in trials)
    dots = PLANNED * min(planned, room - len(trials) - 1) if state.session.state == "recording" else ""
    return [*trial_strip(state, trials, room), Span(dots, "faint")]


def _details(state: ViewState, arm: ArmSummary) -> str:
    latency = next((each for each in arm.latency if each.series == state.case), None)
    parts = [arm.breakdown.replace(" in loop", ""), f"p50 {milliseconds(latency.p50)} ms" if latency else ""]
    return ", ".join(filter(None, parts))


def _interval_bar(rate: Rate, style: str) -> Line:
    """From 0% to 100%, so that the eye sees whether two arms overlap."""
    if rate.interval is None:
        return [Span("┈" * _BAR, "faint")]
    low, middle, high = (
        round(share * (_BAR - 1)) for share in (rate.interval[0], rate.fraction, rate.interval[1])
    )
    span = "━" * (middle - low) + "●" + "━" * (high - middle)
    return [Span("┈" * low, "faint"), Span(span, style), Span("┈" * (_BAR - 1 - high), "faint")]
