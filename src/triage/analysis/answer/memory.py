"""Memory that grows steadily, on the host or on a card."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Chart, Point
from triage.model.finding import REMARK, Finding
from triage.session.model import Trial
from triage.text.humanize import size

MEMORY_GROWS = "memory-grows"
_LEAST_BYTES, _LEAST_SHARE = 64 << 20, 0.1
# A cache that fills up grows ever less. A leak grows by at least this share of the mean in each quarter.
_STEADY = 0.4
_MOST_TRIALS = 8


def memory_finding(trials: Sequence[Trial]) -> Finding | None:
    """Looks at the latest trials, and reports the first of them that grew."""
    growing = (
        (trial, where, used)
        for trial in trials[-_MOST_TRIALS:]
        for where, used in _series(trial)
        if _is_steady(trial, used)
    )
    trial, where, used = next(growing, (None, "", []))
    if trial is None or trial.end is None:
        return None
    samples = trial.end.memory
    count = samples[-1].iterations - samples[0].iterations
    # A script may print only every tenth step.
    unit = "for each step that it prints" if stats_of(trial).is_inferred else "an iteration"
    text = (
        f"{where} grows steadily, by {size((used[-1] - used[0]) / count)} {unit}, "
        f"from {size(used[0])} to {size(used[-1])}"
    )
    memory = [Point(sample.iterations, value / 2**20) for sample, value in zip(samples, used, strict=True)]
    latency = [
        Point(late.iterations, 1000 * (late.t - early.t) / max(late.iterations - early.iterations, 1))
        for early, late in pairwise(samples)
    ]
    charts = Chart("Memory", "iterations", "MiB", memory), Chart("Latency", "iterations", "ms", latency)
    remedy = (
        "Look for a list or a cache that keeps something of each iteration, such as a loss with its graph."
    )
    return Finding(
        MEMORY_GROWS, text, REMARK, remedy=remedy, trials=(trial.number,), topic="Memory", blocks=charts
    )


def _series(trial: Trial) -> Iterator[tuple[str, list[float]]]:
    samples = trial.end.memory if trial.end else ()
    if len(samples) < 2 or samples[-1].iterations <= samples[0].iterations:
        return
    yield "its memory", [float(sample.bytes) for sample in samples]
    for device in dict.fromkeys(poll.device for poll in trial.telemetry):
        own = (poll for poll in trial.telemetry if poll.device == device and poll.t >= samples[0].t)
        polls = [(poll.t, mib * 2**20) for poll in own if (mib := poll.readings.get("memory")) is not None]
        if len(polls) >= 8:
            times, used = np.array(polls).T
            yield "its card's memory", np.interp([sample.t for sample in samples], times, used).tolist()


def _is_steady(trial: Trial, used: Sequence[float]) -> bool:
    assert trial.end is not None
    counts = [sample.iterations for sample in trial.end.memory]
    steps = np.diff(np.interp(np.linspace(counts[0], counts[-1], 5), counts, used))
    growth = used[-1] - used[0]
    return growth >= max(_LEAST_BYTES, _LEAST_SHARE * used[0]) and bool(steps.min() >= _STEADY * growth / 4)
