"""Folds journal records into a session. The recorder and every reader share it, so they agree."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from triage.model import journal
from triage.model.evidence import Evidence
from triage.model.finding import Finding
from triage.model.journal import Record
from triage.session.migrations.failures import failure_in_reason
from triage.session.model import Session, Stall, Trial, Worker
from triage.session.schedule_state import QueuedTrial, after_request, after_start, with_taken

K = TypeVar("K")
V = TypeVar("V")


def apply(session: Session, record: Record) -> Session:
    match record:
        case journal.RecorderStarted():
            return replace(session, ending=None, waits={})
        case journal.RecorderEnded():
            return replace(session, ending=record, waits={})
        case journal.WorkerQueued():
            return _with_worker(session, record.worker, queued=record)
        case journal.WorkerStarted():
            return _with_worker(session, record.worker, start=record)
        case journal.WorkerEnded():
            session = replace(session, waits=_without(session.waits, record.worker))
            return _with_worker(session, record.worker, end=record)
        case journal.EnvironmentRecorded():
            return replace(session, environment=record.facts)
        case journal.InputsSaved():
            return replace(session, inputs=(*session.inputs, *record.files))
        case journal.InterpreterRecorded():
            return replace(session, interpreters={**session.interpreters, record.number: record.interpreter})
        case journal.ProvenanceRecorded():
            return replace(session, provenances={**session.provenances, record.number: record.provenance})
        case journal.Requested():
            schedule = after_request(session.schedule, record.request)
            return replace(session, schedule=schedule, requests=(*session.requests, record))
        case journal.PlanSettled():
            session = replace(session, schedule=replace(session.schedule, stopped=True))
            return apply(session, journal.NoteAdded(record.t, record.text))
        case journal.NoteAdded():
            return replace(session, notices=(*session.notices, record))
        case journal.WaitBegan():
            return replace(session, waits={**session.waits, record.worker: record})
        case journal.WaitEnded():
            return replace(session, waits=_without(session.waits, record.worker))
        case journal.DeviceCleaned():
            return replace(session, dirty=_without(session.dirty, record.card))
        case journal.Found(trial=int(number)):
            findings = tuple(_of_trial(session, number, finding) for finding in record.findings)
            return _with_trial_record(session, number, replace(record, findings=findings))
        case journal.Found():
            return replace(session, findings={**session.findings, record.source: record.findings})
        case journal.ArmAdded():
            plan = replace(session.plan, arms=(*session.plan.arms, record.arm))
            return replace(session, schedule=replace(session.schedule, plan=plan))
        case journal.SearchUpdated():
            return replace(session, search=record.search)
        case journal.TrialStarted():
            return _with_new_trial(session, record)
        case journal.TrialEnded():
            return _with_ending(session, record)
    return _with_trial_record(session, record.trial, record)


def _of_trial(session: Session, number: int, finding: Finding) -> Finding:
    """Name the finding's trial. Under --same-digests, any difference between two trials is a failure."""
    must_agree = bool(session.plan.same_digests and finding.pair and finding.call)
    return replace(finding, trials=finding.trials or (number,), is_failure=finding.is_failure or must_agree)


def _without(mapping: Mapping[K, V], key: K) -> dict[K, V]:
    return {each: value for each, value in mapping.items() if each != key}


def _with_worker(session: Session, number: int, **changes: Any) -> Session:
    worker = replace(session.workers.get(number) or Worker(number), **changes)
    return replace(session, workers={**session.workers, number: worker})


def _with_new_trial(session: Session, start: journal.TrialStarted) -> Session:
    schedule = session.schedule
    if schedule.plan.arm(start.arm) is None or (session.trials and start.trial <= session.trials[-1].number):
        return session
    if start.worker is not None:
        session = _with_worker(session, start.worker, trial=start.trial)
    session = replace(session, schedule=after_start(schedule, start))
    return _with_trial(session, len(session.trials), Trial(start))


def _with_ending(session: Session, end: journal.TrialEnded) -> Session:
    """The first trial with heartbeats also explains the early exits before it, so order does not matter."""
    trial = session.trial(end.trial)
    if trial is None:
        return session
    if end.is_cut_short and trial.end is None:
        session = replace(session, schedule=with_taken(session.schedule, trial.start, -1))
    if end.goes_on and trial.end is None and not session.schedule.stopped:
        queued = (*session.schedule.queued, QueuedTrial(trial.arm, extra=True, continues=trial.number))
        session = replace(session, schedule=replace(session.schedule, queued=queued))
    if end.dirty:
        session = replace(session, dirty={**session.dirty, trial.card: trial.number})
    if session.plan.search:
        # An early error may be the very failure that is hunted, and any other is passed over anyway.
        return _with_trial_record(session, end.trial, end)
    if session.sends_heartbeats:
        end = _as_setup(end)
    elif end.sent_heartbeats:
        trials = [replace(trial, end=trial.end and _as_setup(trial.end)) for trial in session.trials]
        is_list = isinstance(session.trials, list)
        session = replace(session, trials=trials if is_list else tuple(trials), sends_heartbeats=True)
    return _with_trial_record(session, end.trial, end)


def _as_setup(end: journal.TrialEnded) -> journal.TrialEnded:
    if end.verdict != "error" or end.sent_heartbeats is not False:
        return end
    failure = end.failure or failure_in_reason(end, None, None)
    if failure.type:
        return end
    said = failure.message
    reason = f"exit {end.exit_code} before the first heartbeat" + (f": {said}" if said else "")
    return replace(
        end, verdict="setup", reason=reason, failure=replace(failure, verdict="setup", text=reason)
    )


def _with_trial_record(session: Session, number: int, record: Record) -> Session:
    if (position := session.position_of(number)) is None:
        return session
    trial = session.trials[position]
    return _with_trial(session, position, replace(trial, **_changes(trial, record)))


def _with_trial(session: Session, position: int, trial: Trial) -> Session:
    """Put a trial in its place. The recorder needs no snapshots, and keeps a list that is never copied."""
    trials = session.trials if isinstance(session.trials, list) else list(session.trials)
    trials[position : position + 1] = [trial]
    return replace(session, trials=trials if trials is session.trials else tuple(trials))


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
        case journal.ProvenanceAssigned():
            return {"provenance": record.provenance}
        case journal.TrialMeasured():
            return {"stored_stats": record.stats}
        case journal.TestsRan():
            return {"test_run": replace(record, results=(*trial.tests, *record.results))}
        case journal.OpsRead():
            return {"ops": record.ops}
        case journal.Found():
            return {"found": (*(found for found in trial.found if found.source != record.source), record)}
        case journal.HookRan():
            return {"hooks": (*trial.hooks, record)}
        case journal.TelemetryRead():
            return {"telemetry": (*trial.telemetry, record.telemetry)}
        case journal.StallFlagged() | journal.StallRecovered():
            return {"stalls": stalls_after(trial.stalls, record)}
        case journal.SilenceChanged():
            return {"silent_since": record.since}
        case journal.EvidenceTaken():
            return _with_evidence(trial, record.evidence)
    return {}


def _with_evidence(trial: Trial, evidence: Evidence) -> dict[str, Any]:
    # A stall can recover while its evidence is still being taken.
    stall = trial.stalls[-1] if trial.stalls and evidence.cause == "stall" else trial.open_stall
    if stall is None or evidence.cause == "exit":
        return {"dumps": (*trial.dumps, evidence)}
    # A look is recorded again once native frames or kernels have been added to it,
    # and once the silence that it was taken in has turned out to be a hang.
    earlier = (each for each in stall.evidence if each.t != evidence.t)
    dumps = tuple(dump for dump in trial.dumps if dump.t != evidence.t)
    return {"stalls": (*trial.stalls[:-1], replace(stall, evidence=(*earlier, evidence))), "dumps": dumps}
