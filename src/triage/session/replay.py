"""Folds journal records into a session. The recorder and every reader share it, so they agree."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from triage.model import journal
from triage.model.evidence import Evidence
from triage.model.journal import Record
from triage.session.model import Session, Stall, Trial
from triage.session.schedule_state import after_request


def apply(session: Session, record: Record) -> Session:
    match record:
        case journal.RecorderStarted():
            return replace(session, ending=None, waiting=None)
        case journal.RecorderEnded():
            return replace(session, ending=record, waiting=None)
        case journal.EnvironmentRecorded():
            return replace(session, environment=record.facts)
        case journal.InputsSaved():
            return replace(session, inputs=(*session.inputs, *record.files))
        case journal.Requested():
            schedule = after_request(session.schedule, record.request)
            return replace(session, schedule=schedule, requests=(*session.requests, record))
        case journal.PlanSettled():
            session = replace(session, schedule=replace(session.schedule, stopped=True))
            return apply(session, journal.NoteAdded(record.t, record.text))
        case journal.NoteAdded():
            return replace(session, notices=(*session.notices, record))
        case journal.WaitBegan():
            return replace(session, waiting=record)
        case journal.WaitEnded():
            return replace(session, waiting=None)
        case journal.DeviceCleaned():
            return replace(session, dirty=False)
        case journal.TrialStarted():
            return _with_new_trial(session, record)
        case journal.TrialEnded():
            return _with_ending(session, record)
    return _with_trial_record(session, record.trial, record)


def _with_new_trial(session: Session, start: journal.TrialStarted) -> Session:
    schedule = session.schedule
    if schedule.plan.arm(start.arm) is None or (session.trials and start.trial <= session.trials[-1].number):
        return session
    if schedule.queued and schedule.queued[0].arm == start.arm:
        schedule = replace(schedule, queued=schedule.queued[1:])
    return replace(session, schedule=schedule, trials=(*session.trials, Trial(start)))


def _with_ending(session: Session, end: journal.TrialEnded) -> Session:
    """The first trial with heartbeats also explains the early exits before it, so order does not matter."""
    if session.sends_heartbeats:
        end = _as_setup(end)
    elif end.sent_heartbeats:
        trials = tuple(replace(trial, end=trial.end and _as_setup(trial.end)) for trial in session.trials)
        session = replace(session, trials=trials, sends_heartbeats=True)
    return _with_trial_record(replace(session, dirty=session.dirty or end.dirty), end.trial, end)


def _as_setup(end: journal.TrialEnded) -> journal.TrialEnded:
    if end.verdict != "error" or end.sent_heartbeats is not False:
        return end
    status, colon, cause = end.reason.partition(":")
    return replace(end, verdict="setup", reason=f"{status} before the first heartbeat{colon}{cause}")


def _with_trial_record(session: Session, number: int, record: Record) -> Session:
    trials = session.trials
    for position in reversed(range(len(trials))):
        if trials[position].number == number:
            changed = replace(trials[position], **_changes(trials[position], record))
            return replace(session, trials=(*trials[:position], changed, *trials[position + 1 :]))
    return session


def stalls_after(stalls: tuple[Stall, ...], record: Record) -> tuple[Stall, ...]:
    if isinstance(record, journal.StallFlagged):
        return (*stalls, Stall(record))
    is_open = stalls and stalls[-1].recovered_at is None
    return (*stalls[:-1], replace(stalls[-1], recovered_at=record.t)) if is_open else stalls


def _changes(trial: Trial, record: Record) -> dict[str, Any]:
    match record:
        case journal.ChildStarted():
            return {"child": record}
        case journal.TrialEnded():
            return {"end": record}
        case journal.TrialMeasured():
            return {"stored_stats": record.stats}
        case journal.HookRan():
            return {"hooks": (*trial.hooks, record)}
        case journal.TelemetryRead():
            return {"telemetry": (*trial.telemetry, record.telemetry)}
        case journal.StallFlagged() | journal.StallRecovered():
            return {"stalls": stalls_after(trial.stalls, record)}
        case journal.EvidenceTaken():
            return _with_evidence(trial, record.evidence)
    return {}


def _with_evidence(trial: Trial, evidence: Evidence) -> dict[str, Any]:
    # A stall can recover while its evidence is still being taken.
    stall = trial.stalls[-1] if trial.stalls and evidence.cause == "stall" else trial.open_stall
    if stall is None or evidence.cause == "exit":
        return {"dumps": (*trial.dumps, evidence)}
    return {"stalls": (*trial.stalls[:-1], replace(stall, evidence=(*stall.evidence, evidence)))}
