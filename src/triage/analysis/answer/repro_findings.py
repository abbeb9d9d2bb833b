"""What the repro itself found: as it said in a `finding` heartbeat, or else as its results show."""

from collections import defaultdict
from collections.abc import Sequence

from triage.analysis.arms.tally import Tally
from triage.analysis.trial import known_tables
from triage.analysis.trial.stats import stats_of
from triage.model.trial_stats import TrialStats
from triage.text.humanize import listed, plural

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
    return None if has_failed else known_tables.finding(stats.results)
