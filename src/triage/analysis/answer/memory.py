"""Memory that grows steadily, on the host or on a card."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Chart, Point
from triage.model.finding import REMARK, Finding
from triage.model.journal import MemorySample
from triage.session.model import Trial
from triage.text.humanize import size

MEMORY_GROWS = "memory-grows"
_LEAST_BYTES, _LEAST_SHARE = 64 << 20, 0.1
# A cache that fills up grows ever less. A leak grows by at least this share of the mean in each quarter.
_STEADY = 0.4
_MOST_TRIALS = 8
# A card is polled seldom, and a run that fills it may be over soon.
_FEWEST_POLLS, _FEWEST_POLLS_AT_A_FAILURE = 8, 3


def memory_finding(trials: Sequence[Trial]) -> Finding | None:
    """Looks at the latest trials, and reports the first of them that grew."""
    growing = (
        (trial, where, used)
        for trial in trials[-_MOST_TRIALS:]
        for where, used in _series(trial)
        if _is_steady(used)
    )
    trial, where, used = next(growing, (None, "", ()))
    if trial is None or trial.end is None:
        return None
    first, last = used[0], used[-1]
    rate = (last.bytes - first.bytes) / (last.iterations - first.iterations)
    # A script may print only every tenth step.
    unit = "for each step that it prints" if stats_of(trial).is_inferred else "an iteration"
    text = f"{where} grows steadily, by {size(rate)} {unit}, from {size(first.bytes)} to {size(last.bytes)}"
    memory = [Point(sample.iterations, sample.bytes / 2**20) for sample in used]
    latency = [
        Point(late.iterations, 1000 * (late.t - early.t) / max(late.iterations - early.iterations, 1))
        for early, late in pairwise(trial.end.memory)
    ]
    charts = Chart("Memory", "iterations", "MiB", memory), Chart("Latency", "iterations", "ms", latency)
    remedy = (
        "Look for a list or a cache that keeps something of each iteration, such as a loss with its graph."
    )
    return Finding(
        MEMORY_GROWS, text, REMARK, remedy=remedy, trials=(trial.number,), topic="Memory", blocks=charts
    )


def _series(trial: Trial) -> Iterator[tuple[str, Sequence[MemorySample]]]:
    samples = trial.end.memory if trial.end else ()
    if len(samples) < 2:
        return
    yield "its memory", samples
    times, counts = [sample.t for sample in samples], [sample.iterations for sample in samples]
    for device in dict.fromkeys(poll.device for poll in trial.telemetry):
        polls = [
            MemorySample(round(np.interp(poll.t, times, counts)), int(mib * 2**20), poll.t)
            for poll in trial.telemetry
            if poll.device == device and times[0] <= poll.t <= times[-1]
            if (mib := poll.readings.get("memory")) is not None
        ]
        if len(polls) >= (_FEWEST_POLLS_AT_A_FAILURE if trial.failed else _FEWEST_POLLS):
            yield "its card's memory", polls


def _is_steady(samples: Sequence[MemorySample]) -> bool:
    counts, used = [sample.iterations for sample in samples], [sample.bytes for sample in samples]
    steps = np.diff(np.interp(np.linspace(counts[0], counts[-1], 5), counts, used))
    growth = used[-1] - used[0]
    is_large = counts[-1] > counts[0] and growth >= max(_LEAST_BYTES, _LEAST_SHARE * used[0])
    return is_large and bool(steps.min() >= _STEADY * growth / 4)
