"""A trial's statistics, from its heartbeats."""

from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from triage.model.heartbeats import Heartbeats, Series, says_ok
from triage.model.trial_stats import Latency, SeriesStats, Spike, StatedFinding, TrialStats
from triage.session.model import Trial
from triage.text.sanitize import one_line

# A spike is an iteration past the warm-up that takes this many times the steady median.
SPIKE_FACTOR = 3.0

_LONGEST_WARM_UP = 100
_FEWEST_FOR_DRIFT, _FEWEST_FOR_SLOWDOWN = 30, 10
_STEEP = 3.0
_SPIKES_KEPT = 5
_DIGESTS_KEPT = 64
_LONGEST_FINDING = 200
# Snapshots are frozen, and most of a live session's are the same from one look to the next.
_TRIAL_STATS: WeakKeyDictionary[Heartbeats, TrialStats] = WeakKeyDictionary()
_SERIES_STATS: WeakKeyDictionary[Series, SeriesStats] = WeakKeyDictionary()


def stats_of(trial: Trial) -> TrialStats:
    return trial.stored_stats or measure(trial.heartbeats)


def measure(heartbeats: Heartbeats) -> TrialStats:
    if heartbeats not in _TRIAL_STATS:
        _TRIAL_STATS[heartbeats] = _trial_stats(heartbeats)
    return _TRIAL_STATS[heartbeats]


def warm_up(iterations: int) -> int:
    """A tenth of the iterations, from 1 to 100; none where that would leave too few."""
    return 0 if iterations < 3 else min(max(iterations // 10, 1), _LONGEST_WARM_UP)


def last_iteration(heartbeats: Heartbeats) -> int | None:
    """Of the series that spoke last; among ranks, of the one that got least far."""
    series = heartbeats.series
    if len({each.rank for each in series}) > 1:
        return min({each.rank: each.last for each in series}.values())
    latest = max(reversed(series), key=_last_offset, default=None)
    return latest.last if latest else None


def findings_in(heartbeats: Heartbeats) -> list[StatedFinding]:
    """In the order they were sent."""
    findings = [
        StatedFinding(one_line(text, _LONGEST_FINDING).removesuffix("."), says_ok(event.fields))
        for event in heartbeats.events
        if event.kind == "finding" and isinstance(text := event.fields.get("text"), str)
    ]
    return [finding for finding in findings if finding.text]


def _sent_blocks(heartbeats: Heartbeats) -> Iterator[object]:
    for event in heartbeats.events:
        if event.kind == "finding" and (sent := event.fields.get("blocks")):
            yield from sent if isinstance(sent, list) else [sent]


def _last_offset(series: Series) -> int:
    return int(series.columns.offset[-1]) if len(series.columns.offset) else 0


def _trial_stats(heartbeats: Heartbeats) -> TrialStats:
    series = tuple(map(_series_stats, heartbeats.series))
    events = heartbeats.events
    return TrialStats(
        iterations=heartbeats.iterations,
        last_iteration=last_iteration(heartbeats),
        latency=series[0].latency if len(series) == 1 else _latency_over_all(heartbeats.series),
        series=series,
        opened=next((event.fields for event in events if event.kind == "open"), {}),
        results=tuple(event.fields for event in events if event.kind == "result"),
        objects=tuple(event.fields for event in events if event.kind is None),
        mapping=heartbeats.mapping,
        warnings=heartbeats.warnings,
        malformed=heartbeats.malformed,
        malformed_example=heartbeats.malformed_example,
        is_inferred=heartbeats.basis == "inferred" and bool(series),
        losses=heartbeats.losses,
        suspect_lines=heartbeats.suspect_lines,
        finding=min(reversed(findings_in(heartbeats)), key=lambda finding: finding.ok, default=None),
        blocks=tuple(_sent_blocks(heartbeats)),
    )


def _series_stats(series: Series) -> SeriesStats:
    if series not in _SERIES_STATS:
        _SERIES_STATS[series] = SeriesStats(
            case=series.case,
            rank=series.rank,
            iterations=series.iterations,
            last_iteration=series.last,
            latency=_latency(series.columns.i, series.columns.ms),
            digests=series.digests[:_DIGESTS_KEPT],
            distinct_digests=len(series.digests),
            checks=sum(group.count for group in series.digests),
            mismatch=series.mismatch,
            other_hashes=series.other_hashes,
        )
    return _SERIES_STATS[series]


def _latency_over_all(series: Sequence[Series]) -> Latency | None:
    """Cases differ on purpose, so drift and spikes are told for each and not here."""
    timed = [latency for each in series if (latency := _series_stats(each).latency)]
    if not timed:
        return None
    ms = np.concatenate([each.columns.ms for each in series])
    p50, p99 = _quantiles(ms[~np.isnan(ms)], 0.5, 0.99)
    slowest = max(timed, key=lambda latency: latency.max)
    return Latency(p50, p99, slowest.max, slowest.max_at, p50, p99)


def _latency(i: NDArray[np.int64], ms: NDArray[np.float64]) -> Latency | None:
    if (missing := np.isnan(ms)).any():
        i, ms = i[~missing], ms[~missing]
    if not len(ms):
        return None
    skipped, slowest = warm_up(len(ms)), int(ms.argmax())
    p50, p99 = _quantiles(ms, 0.5, 0.99)
    steady, steady_p99 = _quantiles(ms[skipped:], 0.5, 0.99)
    spikes = np.flatnonzero(ms[skipped:] > SPIKE_FACTOR * steady) + skipped if steady > 0 else i[:0]
    tallest = spikes[np.argsort(-ms[spikes], kind="stable")[:_SPIKES_KEPT]]
    return Latency(
        p50=p50,
        p99=p99,
        max=float(ms[slowest]),
        max_at=int(i[slowest]),
        steady=steady,
        steady_p99=steady_p99,
        drift=_drift(ms[skipped:]),
        slowdown=_slowdown(ms[skipped:]),
        spike_count=len(spikes),
        spikes=tuple(Spike(int(i[row]), float(ms[row])) for row in tallest),
    )


def _drift(ms: NDArray[np.float64]) -> float | None:
    if len(ms) < _FEWEST_FOR_DRIFT:
        return None
    third = len(ms) // 3
    (early,), (late,) = _quantiles(ms[:third], 0.5), _quantiles(ms[-third:], 0.5)
    return late / early if early > 0 else None


def _slowdown(ms: NDArray[np.float64]) -> float | None:
    if len(ms) < _FEWEST_FOR_SLOWDOWN:
        return None
    fifths = [_quantiles(fifth[:: 1 + len(fifth) // 1000], 0.5)[0] for fifth in np.array_split(ms, 5)]
    if min(fifths) <= 0:
        return None
    # A steep rise still shows if a busy machine has swapped two neighbours.
    ratio = fifths[-1] / fifths[0]
    later = fifths[2 if ratio >= _STEEP else 1 :]
    return ratio if all(one < other for one, other in zip(fifths, later, strict=False)) else None


def _quantiles(values: NDArray[np.float64], *fractions: float) -> list[float]:
    """As `np.quantile`, for rising fractions, on one copy and with one pivot at a time, which is faster."""
    rest, skipped, found = values.copy(), 0, []
    for fraction in fractions:
        below, weight = divmod(fraction * (len(values) - 1), 1)
        at = int(below) - skipped
        rest.partition(at)
        rest, skipped = rest[at:], skipped + at
        found.append(float(rest[0] + weight * (rest[1:].min() - rest[0]) if weight else rest[0]))
    return [float(f"{value:.12g}") for value in found]
