"""What the repro itself found: as it said in a `finding` heartbeat, or else as its results show."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from triage.analysis.arms.tally import Tally
from triage.analysis.trial.results import ResultRow, cell_text, stage_ladder
from triage.analysis.trial.stats import stats_of
from triage.model.trial_stats import TrialStats
from triage.text.humanize import listed, milliseconds, plural

_MOST_SHOWN = 3
_MOST_ARMS_NAMED = 3


def findings_text(tallies: Sequence[Tally]) -> str | None:
    """Each arm's finding. Arms that found the same share one, and arms that failed come first."""
    labels: dict[str, list[str]] = defaultdict(list)
    for tally in sorted(tallies, key=lambda tally: not tally.rate.failed):
        if text := _of_arm(tally):
            labels[text].append(tally.label)
    if len(labels) == 1 and len(next(iter(labels.values()))) == len(tallies):
        return next(iter(labels))
    texts = [f"{text} ({listed(arms, _MOST_ARMS_NAMED)})" for text, arms in labels.items()]
    if rest := len(texts[_MOST_SHOWN:]):
        texts[_MOST_SHOWN:] = [f"and {plural(rest, 'more finding')}"]
    return "; ".join(texts) or None


def _of_arm(tally: Tally) -> str | None:
    """That of its first failed trial, or else of its latest."""
    texts = {
        trial: text
        for trial in tally.trials
        if trial.valid and (text := _of_trial(stats_of(trial), trial.failed))
    }
    if not texts:
        return None
    shown = next((trial for trial in texts if trial.failed), None) or next(reversed(texts))
    if len(set(texts.values())) == 1:
        return texts[shown]
    return f"{texts[shown]}, in trial {shown.number}"


def _of_trial(stats: TrialStats, has_failed: bool) -> str | None:
    if stats.finding:
        return stats.finding.text
    # A failed trial's reason already quotes its results.
    if has_failed or not stats.results:
        return None
    return _first_drift(stats) or _exact_pairs(stats.results) or _time(stats.results)


def _first_drift(stats: TrialStats) -> str | None:
    if not (rungs := stage_ladder(stats)):
        return None
    first = next((rung.stage for rung in rungs if rung.first_drift), None)
    return (
        f"`{first}` is the first of {plural(len(rungs), 'stage')} to drift"
        if first
        else f"No stage drifts, of {len(rungs)}"
    )


def _exact_pairs(rows: Sequence[ResultRow]) -> str | None:
    counts = [(row.get("exact_pairs"), row.get("pairs")) for row in rows]
    known = [(exact, pairs) for exact, pairs in counts if isinstance(exact, int) and isinstance(pairs, int)]
    if not known:
        return None
    exact, pairs = map(sum, zip(*known, strict=True))
    return f"{exact} of {pairs} pairs of runs gave the same bits"


def _time(rows: Sequence[ResultRow]) -> str | None:
    for row in reversed(rows):
        if isinstance(ms := row.get("ms"), float):
            return f"{milliseconds(ms)} ms in the last row of {cell_text(row.get('table', 'results'))}"
    return None
