"""Trials and digests as small labelled boxes. Colour only repeats what a label says."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from triage.analysis.answer.summary import Summary
from triage.analysis.trial.digests import digest_letters
from triage.model.heartbeats import DigestGroup, Series
from triage.model.trial_stats import series_name
from triage.report.page.markup import Markup, element
from triage.report.wording import MOST_LEADING, verdict_sign, verdict_word
from triage.session.model import Trial
from triage.text.sanitize import one_line

_MOST_TRIALS = 500
_MOST_HISTORIES = 40
_MOST_CASES = 8
_MOST_CHECKS = 32


def trial_strip(summary: Summary) -> Iterator[Markup]:
    rows = [
        _row(arm.tally.label, map(_trial_box, arm.tally.trials[:_MOST_TRIALS]))
        for arm in summary.failed_first_arms[:MOST_LEADING]
        if arm.tally.trials
    ]
    if rows and not summary.session.plan.search:
        yield _figure("Trials in the order they ran. Point at one for its reason.", rows, "trials")


def _trial_box(trial: Trial) -> Markup:
    kind = "bad" if trial.failed else "good" if trial.valid else "void"
    reason = f": {one_line(trial.end.reason, 300)}" if trial.end else ""
    title = f"Trial {trial.number}, {verdict_word(trial)}{reason}"
    return element("span", verdict_sign(trial), class_=kind, title=title)


def digest_history(summary: Summary) -> Iterator[Markup]:
    letters = digest_letters(summary.session.trials)
    for case in sorted(letters, key=lambda case: len(letters[case]) == 1)[:_MOST_CASES]:
        histories = [
            (trial, arm, series)
            for arm in summary.arms
            for trial in arm.tally.trials
            for series in trial.heartbeats.series
            if series.digests and series_name(series.case, series.rank) == case
        ]
        # Where there are too many, those with a change stay.
        shown = sorted(histories, key=lambda each: len(each[2].digests) == 1)[:_MOST_HISTORIES]
        rows = [
            _row(
                f"{arm.tally.label}, trial {trial.number}",
                _checks(series, letters[case], arm.digests.usual.get((trial.card, case))),
            )
            for trial, arm, series in sorted(shown, key=lambda each: (each[1].name, each[0].number))
        ]
        if rows:
            more = f" {len(shown)} of {len(histories)} trials." if len(shown) < len(histories) else ""
            yield _figure(
                f"Digest history{case and f' in {case}'}, one letter for each value.{more}", rows, "digests"
            )


def _checks(series: Series, letters: Mapping[str, str], usual: str | None) -> Iterator[Markup]:
    """A box that stands for several checks shows the rarest value among them, so that no change is lost."""
    columns = series.columns
    unnamed = DigestGroup("(other values)", 1, 0)
    for part in np.array_split(np.arange(len(columns.digest_rows)), _MOST_CHECKS):
        if len(part):
            codes = np.unique(np.minimum(columns.digest_groups[part], len(series.digests)))
            groups = [series.digests[code] if code < len(series.digests) else unnamed for code in codes]
            rarest = min(groups, key=lambda group: group.count)
            first, last = columns.i[columns.digest_rows[part[[0, -1]]]]
            where = f"iteration {first}" if first == last else f"iterations {first} to {last}"
            kind = "plain" if rarest.value == usual else "bad"
            yield element(
                "span", letters.get(rarest.value, "*"), class_=kind, title=f"{rarest.value}, {where}"
            )


def _row(label: str, boxes: Iterable[Markup]) -> Markup:
    return Markup(element("dt", one_line(label, 80)) + element("dd", boxes))


def _figure(caption: str, rows: Iterable[Markup], kind: str) -> Markup:
    return element("figure", element("figcaption", caption), element("dl", rows), class_=f"strip {kind}")
