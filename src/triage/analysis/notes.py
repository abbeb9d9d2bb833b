"""What a reader should know beside the verdicts and the conclusion."""

from __future__ import annotations

from triage.analysis.figures import figures_of
from triage.analysis.wording import duration, plural
from triage.formats.figures import series_name
from triage.formats.text import one_line
from triage.session.model import Session, Stall, Trial


def trial_notes(trial: Trial, session: Session) -> list[str]:
    figures = figures_of(trial)
    notes = [
        *(f"Note: {each.request.text}" for each in session.requests if each.request.trial == trial.number),
        *(notice.text for notice in session.notices if notice.trial == trial.number),
        *(_recovery(stall, stall.recovered_at) for stall in trial.stalls if stall.recovered_at is not None),
    ]
    if trial.start.after_dirty:
        notes.append("It ran after a dirty ending with no reset.")
    if isinstance(note := figures.opened.get("note"), str):
        notes.append(note)
    for series in figures.series:
        if series.latency and series.latency.spikes:
            name = series_name(series.case, series.rank)
            tallest = series.latency.spikes[0]
            notes.append(
                f"{plural(series.latency.spike_count, 'latency spike')}{f' in {name}' if name else ''}; "
                f"the tallest took {tallest.ms:.4g} ms at iteration {tallest.iteration}."
            )
    if figures.malformed:
        notes.append(
            f"{plural(figures.malformed, 'malformed record')} skipped, such as: {figures.malformed_example}"
        )
    return [one_line(note, 600) for note in (*notes, *figures.warnings)]


def session_notes(session: Session) -> list[str]:
    ending = session.ending
    notes = [
        *([ending.text] if ending and ending.why in ("halted", "needs-reset") else []),
        *session.plan.notes,
        *(notice.text for notice in session.notices if notice.trial is None),
        *(warning for trial in session.trials for warning in figures_of(trial).warnings),
    ]
    return list(dict.fromkeys(one_line(note, 600) for note in notes))


def _recovery(stall: Stall, recovered_at: float) -> str:
    flagged = stall.flagged
    after = "" if flagged.last_iteration is None else f" after iteration {flagged.last_iteration}"
    what = "A wait for the device" if flagged.waiting else "A stall"
    return f"{what} of {duration(recovered_at - flagged.since)}{after} ({flagged.phase}) recovered."
