"""What a reader should know beside the verdicts and the conclusion."""

from __future__ import annotations

from collections.abc import Container

from triage.analysis.answer.trends import CLEARLY
from triage.analysis.arms.latency import SHORTEST_MS
from triage.analysis.trial.pytest_hint import silence_hint
from triage.analysis.trial.stats import stats_of
from triage.model.trial_stats import Latency, TrialStats, series_name
from triage.session.model import Session, Stall, Trial
from triage.text.humanize import duration, plural
from triage.text.sanitize import one_line

# A repro's note may differ in every trial, and then each trial has its own.
_TRIALS_HEARD = 4
_SHORTEST_PAUSE_MS = 100
# What a line holds, and the pattern that matches it.
_SUSPICIONS = {"nan": ("a nan or inf", r"'(?i)\b(nan|inf)\b'"), "FAILED": ("FAILED", "FAILED")}


def trial_notes(trial: Trial, session: Session) -> list[str]:
    typed = (record.request.text for record in session.requests if record.request.trial == trial.number)
    return [
        *(one_line(f"Note: {text}", 600) for text in typed),
        *_noticed(trial, session, f"Trial {trial.number}"),
    ]


def untold_notes(trial: Trial, session: Session, told: Container[str]) -> list[str]:
    """Return what was noticed in a trial beyond the notes `told`, worded to follow the trial's name."""
    notes = zip(
        _noticed(trial, session, f"Trial {trial.number}"), _noticed(trial, session, "It"), strict=True
    )
    return [unnamed for named, unnamed in notes if named not in told]


def _noticed(trial: Trial, session: Session, subject: str) -> list[str]:
    stats = stats_of(trial)
    notes = [
        *(notice.text for notice in session.notices if notice.trial == trial.number),
        *(_recovery(stall, stall.recovered_at) for stall in trial.stalls if stall.recovered_at is not None),
    ]
    if trial.start.continues:
        notes.append(
            f"It ran the tests that trial {trial.start.continues} did not reach, and counts in no rate."
        )
    if trial.start.after_dirty:
        notes.append("It ran after a dirty ending with no reset.")
    notes += [
        *_own_note(stats),
        *inference_note(stats),
        *_suspect_notes(trial, session, subject),
        *_spike_note(stats),
    ]
    if (
        stats.latency
        and (ratio := stats.latency.slowdown or 0) >= CLEARLY
        and stats.latency.steady >= SHORTEST_MS
    ):
        notes.append(f"Latency drifts steadily, to {ratio:.1f} times that of the first iterations.")
    if stats.malformed:
        notes.append(
            f"{plural(stats.malformed, 'malformed record')} skipped, such as: {stats.malformed_example}"
        )
    return [one_line(note, 600) for note in (*notes, *stats.warnings)]


def session_notes(session: Session) -> list[str]:
    ending = session.ending
    notes = [
        *([ending.text] if ending and ending.why in ("halted", "needs-reset") else []),
        *(session.search.notes if session.search else ()),
        *_plan_notes(session),
        *(note for trial in session.trials[:_TRIALS_HEARD] for note in _own_note(stats_of(trial))),
        *(note for trial in session.trials[:1] for note in inference_note(stats_of(trial))),
        *next(filter(None, (_suspect_notes(trial, session) for trial in session.trials)), []),
        *(notice.text for notice in session.notices if notice.trial is None),
        *(warning for trial in session.trials for warning in stats_of(trial).warnings),
    ]
    return list(dict.fromkeys(one_line(note, 600) for note in notes))


def _plan_notes(session: Session) -> list[str]:
    """Once trials have ended, the reason of a hang has the hint about silence if it applies."""
    is_spent = any(trial.end for trial in session.trials)
    hint = f"{silence_hint(session.plan.command)}."
    return [note for note in session.plan.notes if not (is_spent and note == hint)]


def _own_note(stats: TrialStats) -> list[str]:
    """What the repro says of itself, such as that it runs on a mock."""
    return [note] if isinstance(note := stats.opened.get("note"), str) else []


def inference_note(stats: TrialStats) -> list[str]:
    if not stats.is_inferred:
        return []
    example = stats.mapping.get("iterations", "").removeprefix("lines like: ")
    source = "a number that rises" + (f' in lines like "{example}"' if example else "")
    if "%|" in example:
        source = "the progress bar"
    time = f", and latency from {stats.mapping['ms']}" if "ms" in stats.mapping else ""
    return [
        f"Progress is inferred from {source}{time}. If another line marks a step, name it with --pattern."
    ]


def _suspect_notes(trial: Trial, session: Session, subject: str = "") -> list[str]:
    if trial.verdict == "mismatch" and session.plan.fail_on:
        return []
    lines, subject = stats_of(trial).suspect_lines, subject or f"Trial {trial.number}"
    return [
        f"{subject} printed {what}: {lines[kind]} (`--fail-on {pattern}` makes that a mismatch)."
        for kind, (what, pattern) in _SUSPICIONS.items()
        if kind in lines and (trial.verdict != "mismatch" if kind == "nan" else not trial.failed)
    ]


def _spike_note(stats: TrialStats) -> list[str]:
    """Inferred times include whatever the script does between two lines, such as a validation pass."""
    timed = () if stats.is_inferred else stats.series
    spiky = [
        (each.latency, each) for each in timed if each.latency and _has_pause(each.latency, each.iterations)
    ]
    if not spiky:
        return []
    latency, series = max(spiky, key=lambda pair: pair[0].spikes[0].ms)
    tallest, name = latency.spikes[0], series_name(series.case, series.rank)
    count = plural(sum(each.spike_count for each, _ in spiky), "latency spike")
    where = f"iteration {tallest.iteration}" + (f" of {name}" if name else "")
    return [f"{count}; the tallest took {tallest.ms:.4g} ms at {where}."]


def _has_pause(latency: Latency, iterations: int) -> bool:
    """Short spikes are the host's scheduler, and frequent ones are part of the work."""
    is_rare = latency.spike_count <= max(3, iterations // 100)
    return bool(latency.spikes) and is_rare and latency.spikes[0].ms - latency.steady >= _SHORTEST_PAUSE_MS


def _recovery(stall: Stall, recovered_at: float) -> str:
    flagged = stall.flagged
    after = "" if flagged.last_iteration is None else f" after iteration {flagged.last_iteration}"
    what = "A wait for the device" if flagged.waiting else "A stall"
    return f"{what} of {duration(recovered_at - flagged.since)}{after} ({flagged.phase}) recovered."
