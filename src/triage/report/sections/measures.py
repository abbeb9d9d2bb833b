"""What the repro measured: latency, digests and results tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from triage.analysis.answer.summary import ArmSummary, Summary
from triage.analysis.trial import results as result_tables
from triage.analysis.trial.digests import digest_letters
from triage.analysis.trial.results import cell_text, divergence_by_arm, is_failure, stage_ladder, tables_of
from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Block, Bullets, Code, Paragraph, Subheading, table
from triage.model.trial_stats import series_name
from triage.report.wording import rung_sign, rung_text
from triage.session.model import Trial
from triage.text.humanize import listed, milliseconds

_MOST_TABLES = 40
_BAR_WIDTH = 30


def latency(summary: Summary) -> Iterator[Block]:
    rows = [
        (
            arm.name,
            each.series,
            each.trials,
            *map(milliseconds, (each.p50, each.p99, each.max)),
            f"trial {each.max_trial}, iteration {each.max_at}",
            each.spikes or None,
        )
        for arm in summary.arms
        for each in arm.latency
    ]
    yield table(("Arm", "Case", "Trials", "p50, ms", "p99, ms", "Max, ms", "Max at", "Spikes"), rows)
    if rows:
        yield Paragraph("Each percentile is the median over the arm's trials, with the warm-up left out.")
    yield Bullets([ratio.text for ratio in summary.latency_ratios])


def digests(summary: Summary) -> Iterator[Block]:
    letters = digest_letters(summary.session.trials)
    if rows := [row for arm in summary.arms for row in _digest_rows(arm, letters)]:
        yield Bullets([f"{arm.name}: {arm.digests.state}; {arm.digests.text}." for arm in summary.arms])
        yield table(("Arm", "Case", "Letter", "Digest", "Checks", "Trials", "First seen"), rows)


def _digest_rows(arm: ArmSummary, letters: dict[str, dict[str, str]]) -> Iterator[tuple[object, ...]]:
    seen: dict[tuple[str, str], list[tuple[int, int, int]]] = defaultdict(list)
    for trial in arm.tally.trials:
        for series in stats_of(trial).series:
            for group in series.digests:
                key = series_name(series.case, series.rank), group.value
                seen[key].append((trial.number, group.first, group.count))
    for (case, value), places in seen.items():
        numbers, firsts, counts = zip(*places, strict=True)
        first = f"trial {numbers[0]}, iteration {firsts[0]}"
        yield arm.name, case, letters[case][value], value, sum(counts), listed(map(str, numbers)), first


def trials_with_results(summary: Summary) -> list[Trial]:
    """For each arm, its first failed trial that has results, else its latest that has any."""
    chosen = []
    for arm in summary.arms:
        having = [trial for trial in arm.tally.trials if stats_of(trial).results or stats_of(trial).objects]
        chosen += [trial for trial in having if trial.failed][:1] or having[-1:]
    return chosen


def results(summary: Summary) -> Iterator[Block]:
    found = ((trial, each) for trial in trials_with_results(summary) for each in tables_of(stats_of(trial)))
    for trial, each in islice(found, _MOST_TABLES):
        yield Subheading(f"{each.name}: {trial.arm}, trial {trial.number}")
        if each.name == result_tables.PRINTED:
            yield Paragraph("triage did not check these values.")
        rows = [[cell_text(row.get(column)) for column in each.columns] for row in each.rows]
        yield table(each.columns, rows, [at for at, row in enumerate(each.rows) if is_failure(row)])
    if more := sum(1 for _ in found):
        yield Paragraph(f"The summary JSON has {more} more tables.")


def text_pictures(summary: Summary) -> Iterator[Block]:
    """The pictures of the HTML page, for a format that has none."""
    by_arm = divergence_by_arm(summary.session.trials)
    points = [(summary.session.plan.label(arm), point) for arm, each in by_arm.items() for point in each]
    if points:
        width = max(len(label) for label, _ in points)
        lines = [
            f"{label:{width}}  {point.size:>7g}  {_bar(point.coordinates, point.of)}  "
            f"{point.coordinates:g} of {point.of:g}"
            for label, point in points
        ]
        yield Code("\n".join(["Coordinates that differ, by arm and size", *lines]))
    for trial in trials_with_results(summary):
        if rungs := stage_ladder(stats_of(trial)):
            width = max(len(rung.stage) for rung in rungs)
            lines = [f"{rung_sign(rung)} {rung.stage:{width}}  {rung_text(rung)}" for rung in rungs]
            yield Code("\n".join([f"Stages of {trial.arm}, trial {trial.number}", *lines]))


def _bar(part: float, whole: float) -> str:
    filled = min(max(round(_BAR_WIDTH * part / whole), part > 0), _BAR_WIDTH) if whole >= 1 else 0
    return "█" * filled + "·" * (_BAR_WIDTH - filled)


def mapping(summary: Summary) -> Iterator[Block]:
    shown = Counter(
        ", ".join(f"{field} from {key}" for field, key in stats_of(trial).mapping.items())
        for trial in summary.session.trials
    )
    for text, _ in shown.most_common(3):
        yield Paragraph(text and f"Heartbeats were read as: {text}.")
