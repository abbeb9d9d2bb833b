"""The summary JSON. Its keys are a contract: add to them, and change none."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from triage.analysis.answer.notes import trial_notes
from triage.analysis.answer.search import reader_of
from triage.analysis.answer.summary import ArmSummary, Summary
from triage.analysis.cards.table import CardSummary
from triage.analysis.failures.hang_sites import same_place_texts, stall_evidence
from triage.analysis.failures.same_failure import failure_of
from triage.analysis.stacks.culprit import culprit_of
from triage.analysis.stacks.sentence import who_is_where
from triage.analysis.trial.stats import stats_of
from triage.model.evidence import Evidence
from triage.model.failure import Failure
from triage.model.finding import Finding
from triage.model.op_findings import FIRST_NAN, IN_FLIGHT
from triage.model.ops import Op
from triage.model.search import SearchState
from triage.model.serialization import encode
from triage.model.stacks import Stack
from triage.model.trial_stats import SeriesStats
from triage.report.next_commands import next_commands
from triage.report.wording import worker_state
from triage.session.layout import JSON_FORMAT, bundle_path
from triage.session.model import Session, Stall, Trial, Worker
from triage.session.shared_frames import MANY_FRAMES, frame_count

Json = dict[str, Any]
_RATE = ("valid", "failed", "interval")


def summary_text(summary: Summary, show: Callable[[Path], str] = str) -> str:
    return json.dumps(summary_json(summary, show), indent=1) + "\n"


def summary_json(summary: Summary, show: Callable[[Path], str] = str) -> Json:
    """`show` spells the paths of the session and its bundle."""
    session, bundle = summary.session, _bundle(summary.session)
    same_places = same_place_texts(session.trials)
    data = {
        "format": JSON_FORMAT,
        "session": show(session.path),
        "bundle": bundle and show(bundle),
        "name": session.plan.name,
        "state": session.state,
        "simulated": session.plan.simulated,
        "conclusion": summary.conclusion,
        "findings": [_finding(finding) for finding in summary.findings],
        "first_difference": _first_call(found for found in summary.findings if found.pair),
        "first_nan": _first_call(found for found in summary.findings if found.kind == FIRST_NAN),
        "search": _search(session),
        "next_steps": [
            {"purpose": each.purpose, "command": each.line} for each in next_commands(summary, show)
        ],
        "notes": summary.notes,
        "ending": session.ending and {"why": session.ending.why, "text": session.ending.text},
        "waiting": session.waiting and {"why": session.waiting.why, "text": session.waiting.text},
        "arms": [_arm(arm) for arm in summary.arms],
        "devices": [_card(card) for card in summary.cards.cards if card.id],
        "workers": [_worker(worker, session) for worker in session.workers.values()],
        "factors": [
            {"factor": each.factor, "value": each.value, **_fields(each.rate, *_RATE)}
            for each in summary.factors
        ],
        "latency": summary.latency_ratios,
        "places": [
            {"frame": place.frame, "trials": [trial.number for trial in place.trials]}
            for place in summary.places
        ],
        "trials": [_whole_trial(parts, session, same_places) for parts in session.whole_trials.values()],
        "changes": [{"t": each.t, "text": each.request.describe()} for each in session.requests],
        "environment": session.environment,
        "inputs": session.inputs,
        "provenance": _numbered(session.provenances),
        "interpreters": _numbered(session.interpreters),
    }
    return dict(encode(data))


def _numbered(records: Mapping[int, object]) -> list[Json]:
    return [{"number": number, **encode(record)} for number, record in records.items()]


def _bundle(session: Session) -> Path | None:
    if session.kind == "folder" and bundle_path(session.path).is_file():
        return bundle_path(session.path)
    return session.path if session.kind == "bundle" else None


def _search(session: Session) -> Json | None:
    if session.plan.search is None:
        return None
    kind, state = session.plan.search.kind, session.search or SearchState("searching", "")
    found = reader_of(kind).found(state) if state.status == "found" else None
    return {"kind": kind, "found": found, **encode(state)}


def _finding(finding: Finding) -> Json:
    return {key: value for key, value in vars(finding).items() if key not in ("blocks", "topic", "data")}


def _failure(failure: Failure) -> Json:
    place = _fields(failure.frame, "file", "line", "function")
    return place | _fields(failure, "type", "message", "signal", "rank", "process")


def _fields(record: object, *names: str) -> Json:
    """Returns those fields of a record under their own names. Each is None if there is no record."""
    return {name: record and getattr(record, name) for name in names}


def _arm(arm: ArmSummary) -> Json:
    tally = arm.tally
    return {
        "name": arm.name,
        **_fields(tally.rate, *_RATE),
        "digests": arm.digests.state,
        "digests_text": arm.digests.text,
        "factors": tally.arm.factors,
        "failures": [
            {"verdict": verdict, "phase": phase, "count": count}
            for (verdict, phase), count in tally.failures.items()
        ],
        "not_valid": tally.not_valid,
        "stopped_iterations": arm.stopped_iterations,
        "iterations_before_hangs": arm.iterations_before_hangs,
        "latency_ms": arm.latency,
    }


def _card(card: CardSummary) -> Json:
    return {
        **_fields(card, "host", "id"),
        **_fields(card.device, "bus", "serial"),
        **_fields(card.rate, *_RATE),
        **_fields(card, "odd", "retired"),
        "latency_ms": card.latency_by_arm,
        "digests": card.digests,
    }


def _worker(worker: Worker, session: Session) -> Json:
    return {
        "number": worker.number,
        "state": worker_state(worker, session),
        **_fields(worker.start, "host", "device", "pid"),
        "job": worker.queued and worker.queued.job,
    }


def _whole_trial(parts: list[Trial], session: Session, same_places: Mapping[int, str | None]) -> Json:
    """Return a trial with all its tests, also those that ran after one had hung."""
    first, *rest = (_trial(part, session, same_places.get(part.number)) for part in parts)
    tests = [
        {**_fields(test, "id", "outcome", "type", "message", "seconds", "pcc"), "trial": part.number}
        | _fields(test.frame, "file", "line")
        for part in parts
        for test in part.tests
    ]
    return {**first, "tests": tests, "continuations": rest}


def _trial(trial: Trial, session: Session, same_place: str | None) -> Json:
    stats, end, failure = stats_of(trial), trial.end, failure_of(trial)
    return {
        "number": trial.number,
        "arm": trial.arm,
        "host": trial.start.host or session.environment.host.get("name"),
        "device": trial.start.device if trial.start.worker else _every_card(session),
        "worker": trial.start.worker,
        "verdict": trial.verdict,
        "phase": end.phase if end else trial.heartbeats.phase(),
        "reason": end and end.reason,
        "failure": failure and _failure(failure),
        "test": end and end.test,
        "culprit": _culprit(trial),
        "op_in_flight": _first_call(found for found in trial.findings if found.kind == IN_FLIGHT),
        **_fields(end, "exit_code", "signal"),
        **_fields(stats, "iterations", "last_iteration"),
        "latency_ms": stats.latency and _fields(stats.latency, "p50", "p99", "max", "max_at"),
        "digests": [
            {
                **encode(group),
                **{key: value for key, value in _fields(series, "case", "rank").items() if value is not None},
            }
            for series in stats.series
            for group in series.digests
        ],
        "stalls": [_stall(stall) for stall in trial.stalls],
        "same_place": same_place,
        "dumps": [{"cause": evidence.cause, **_evidence(evidence)} for evidence in trial.dumps],
        "cases": [_series(series) for series in stats.series],
        "finding": stats.finding,
        "open": stats.opened or None,
        **_fields(stats, "results", "objects", "mapping"),
        "malformed": {"count": stats.malformed, "example": stats.malformed_example},
        "notes": trial_notes(trial, session),
        "started": trial.start.t,
        "ended": end and end.t,
        "pid": trial.child and trial.child.pid,
        "commit": session.provenance_of(trial).commit if trial.provenance else None,
        "provenance": trial.provenance or None,
        **_fields(trial.start, "command", "env"),
        "dirty": end and end.dirty,
        "after_dirty": trial.start.after_dirty,
        "peak_memory_bytes": end and end.peak_memory_bytes,
        **_fields(trial, "hooks", "telemetry"),
    }


def _every_card(session: Session) -> str | None:
    return ",".join(device.id for device in session.environment.devices) or session.plan.device


def _series(series: SeriesStats) -> Json:
    return {
        **_fields(series, "case", "rank", "iterations", "last_iteration"),
        "latency_ms": series.latency,
        **_fields(series, "checks", "distinct_digests"),
        "hashes": series.other_hashes,
    }


def _stall(stall: Stall) -> Json:
    flagged = stall.flagged
    return {
        "recovered": stall.recovered_at is not None,
        **_fields(flagged, "phase", "since"),
        "flagged": flagged.t,
        **_fields(flagged, "last_iteration", "ranks", "waiting"),
        **_evidence(stall_evidence(stall)),
    }


def _culprit(trial: Trial) -> Json | None:
    evidence = stall_evidence(trial.open_stall) if trial.open_stall and trial.verdict == "hang" else None
    stack = culprit_of(evidence)
    if evidence is None or stack is None:
        return None
    return {"rank": stack.rank, "pid": stack.pid, "frame": stack.place, "text": who_is_where(evidence)}


def _evidence(evidence: Evidence) -> Json:
    kernels = [{**kernel.details, **_fields(kernel, "name", "file", "line")} for kernel in evidence.kernels]
    rest = _fields(evidence, "processes", "last_lines", "warnings", "gaps")
    return {"stacks": [_stack(stack) for stack in evidence.stacks], **rest, "kernels": kernels}


def _stack(stack: Stack) -> Stack | Json:
    """Of a large stack, a thread that repeats an earlier one has that one's position in place of frames."""
    if frame_count((stack,)) <= MANY_FRAMES:
        return stack
    firsts: dict[object, int] = {}
    threads: list[object] = []
    for position, thread in enumerate(stack.threads):
        first = firsts.setdefault((thread.frames, thread.native_frames), position)
        repeated = {**vars(thread), "frames": (), "native_frames": (), "same_as": first}
        threads.append(thread if first == position else repeated)
    return {**vars(stack), "threads": threads}


def _first_call(findings: Iterable[Finding]) -> Op | None:
    return next((finding.call for finding in findings if finding.call), None)
