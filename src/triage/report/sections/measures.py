"""What the repro measured: latency, digests and results tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from triage.analysis.answer.summary import ArmSummary, Summary
from triage.analysis.trial import results as result_tables
from triage.analysis.trial.digests import digest_letters
from triage.analysis.trial.results import cell_text, is_failure, tables_of
from triage.analysis.trial.sent_blocks import merged_charts, sent_blocks
from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Block, Bullets, Chart, Paragraph, Subheading, table
from triage.model.trial_stats import TrialStats, series_name
from triage.session.model import Trial
from triage.text.humanize import listed, milliseconds

_MOST_TABLES = 40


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
    """Return each arm's first failed trial that has results, or else its latest that has any."""
    chosen = []
    for arm in summary.arms:
        having = [trial for trial in arm.tally.trials if _has_results(stats_of(trial))]
        chosen += [trial for trial in having if trial.failed][:1] or having[-1:]
    return chosen


def _has_results(stats: TrialStats) -> bool:
    return bool(stats.results or stats.objects or stats.blocks)


def pictures(summary: Summary, trials: Sequence[Trial]) -> Iterator[Block]:
    """Yield what the repro sent: its charts over all trials, and its other blocks from these."""
    yield from merged_charts(summary.session)
    for trial in trials[:_MOST_TABLES]:
        if blocks := [block for block in sent_blocks(trial) if not isinstance(block, Chart)]:
            yield from (Subheading(f"{trial.arm}, trial {trial.number}"), *blocks)


def results(trials: Sequence[Trial]) -> Iterator[Block]:
    tables = ((trial, found) for trial in trials for found in tables_of(stats_of(trial)))
    for trial, found in islice(tables, _MOST_TABLES):
        is_checked = found.name != result_tables.PRINTED
        failing = [at for at, row in enumerate(found.rows) if is_checked and is_failure(row)]
        count = f"; {len(failing)} of {len(found.rows)} not ok" if failing else ""
        yield Subheading(f"{found.name}: {trial.arm}, trial {trial.number}{count}")
        yield Paragraph("" if is_checked else "triage did not check these values.")
        rows = [[cell_text(row.get(column)) for column in found.columns] for row in found.rows]
        yield table(found.columns, rows, failing)
    if more := sum(1 for _ in tables):
        yield Paragraph(f"The summary JSON has {more} more tables.")


def mapping(trials: Sequence[Trial]) -> Iterator[Block]:
    readings = Counter((tuple(stats_of(trial).mapping.items()), trial.heartbeats.stream) for trial in trials)
    for (keys, stream), _ in readings.most_common(3):
        if text := ", ".join(f"{field} from {key}" for field, key in keys):
            yield Paragraph(
                f"Heartbeats were read as: {text}." + (f" They came on {stream}." if stream else "")
            )
