"""What trials that passed still show: losses that differ, a slower arm, and a run that slows down."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from triage.analysis.answer.memory import memory_finding
from triage.analysis.arms.latency import SHORTEST_MS, LatencyRatio
from triage.analysis.trial.stats import stats_of
from triage.model.finding import REMARK, Finding
from triage.model.heartbeats import PrintedValue
from triage.model.plan import Plan
from triage.session.model import Session, Trial
from triage.text.humanize import plural

LOSSES_DIFFER = "losses-differ"
# Smaller ratios are common on a shared machine, and stay in the notes.
CLEARLY = 1.5


def trend_findings(session: Session, ratios: Sequence[LatencyRatio]) -> Iterator[Finding]:
    """Yields findings that are no failures. A search's arms are meant to differ, so it has none."""
    if session.plan.search is None:
        # Op hashes say more exactly whether, and where, the bits differ.
        found = [None if session.plan.ops == "hash" else _losses(session.trials), _slowdown(session.trials)]
        found.append(_hidden_exception(session.trials))
        yield from filter(None, [memory_finding(session.trials), *found, _slower_arm(session.plan, ratios)])


def _hidden_exception(trials: Sequence[Trial]) -> Finding | None:
    uncaught = {trial.number: trial.end.uncaught for trial in trials if trial.end and trial.end.uncaught}
    if not uncaught:
        return None
    text = f"it exited with 0, but in {plural(len(uncaught), 'trial')} {next(iter(uncaught.values()))}"
    return Finding("hidden-exception", text, REMARK, trials=tuple(uncaught), topic="Exceptions")


def _losses(trials: Sequence[Trial]) -> Finding | None:
    firsts: dict[tuple[str, int], Trial] = {}
    for trial in trials:
        if trial.verdict == "pass" and stats_of(trial).losses:
            first = firsts.setdefault((trial.arm, trial.card), trial)
            if first is not trial and (pair := _first_unlike(stats_of(first).losses, stats_of(trial).losses)):
                ours, theirs = pair
                at = "" if ours.iteration is None else f" from iteration {ours.iteration} on"
                text = (
                    f"the printed `{ours.name}` differs between trials{at}: "
                    f"{ours.value} in trial {first.number}, {theirs.value} in trial {trial.number}"
                )
                numbers = (first.number, trial.number)
                return Finding(LOSSES_DIFFER, text, REMARK, iteration=ours.iteration, trials=numbers)
    return None


def _first_unlike(
    ours: Sequence[PrintedValue], theirs: Sequence[PrintedValue]
) -> tuple[PrintedValue, PrintedValue] | None:
    """Finds where two runs' losses part for good. Ranks print in any order, and a bar skips steps."""
    left, right = _by_iteration(ours), _by_iteration(theirs)
    pair = None
    for key in (key for key in left if key in right):
        is_alike = {seen.value for seen in left[key]} & {seen.value for seen in right[key]}
        pair = None if is_alike else pair or (left[key][0], right[key][0])
    return pair


def _by_iteration(losses: Sequence[PrintedValue]) -> dict[int, list[PrintedValue]]:
    """Leaves out the last iteration of several, since its other ranks' values may have been cut off."""
    groups = defaultdict(list)
    for position, loss in enumerate(losses):
        groups[-1 - position if loss.iteration is None else loss.iteration].append(loss)
    return dict(list(groups.items())[: max(len(groups) - 1, 1)])


def _slowdown(trials: Sequence[Trial]) -> Finding | None:
    timed = {
        trial.number: latency.slowdown or 1.0
        for trial in trials
        if trial.end and (latency := stats_of(trial).latency) and latency.steady >= SHORTEST_MS
    }
    slowing = {number: ratio for number, ratio in timed.items() if ratio >= CLEARLY}
    if not slowing or 2 * len(slowing) <= len(timed):
        return None
    which = f", in {len(slowing)} of {plural(len(timed), 'trial')}" if len(timed) > 1 else ""
    text = (
        "it slows down as it runs: the time of an iteration drifts steadily, "
        f"to {max(slowing.values()):.1f} times that of the first ones{which}"
    )
    return Finding("slowdown", text, REMARK, trials=tuple(slowing))


def _slower_arm(plan: Plan, ratios: Sequence[LatencyRatio]) -> Finding | None:
    decided = [ratio for ratio in ratios if ratio.winner]
    widest = max(decided, key=lambda ratio: max(ratio.ratio, 1 / ratio.ratio), default=None)
    if widest is None or 1 / CLEARLY < widest.ratio < CLEARLY:
        return None
    slow, fast = (widest.arm, widest.baseline)[:: 1 if widest.ratio > 1 else -1]
    times, where = max(widest.ratio, 1 / widest.ratio), f" in {widest.series}" if widest.series else ""
    text = f"an iteration of {plan.label(slow)} takes {times:.3g} times as long as one of {plan.label(fast)}"
    return Finding("slower-arm", text + where, REMARK)
