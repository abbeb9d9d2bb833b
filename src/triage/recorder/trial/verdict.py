"""Puts a trial's verdict into the journal, allowing for what the disk, the card and the scheduler did."""

from __future__ import annotations

import time
from dataclasses import replace

from triage.analysis.trial.stats import measure
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.judge import Judgement, judge
from triage.model.failure import FAILED
from triage.model.journal import TrialMeasured
from triage.recorder.disk import sync_files
from triage.recorder.trial.state import TrialState
from triage.session.layout import trial_member


def record_verdict(trial: TrialState, ending: Ending, killed_leftovers: bool) -> None:
    judgement, context = _by_cause(trial, judge(ending)), trial.context
    fault = _card_fault(trial, judgement.verdict != "pass" and not (ending.stall or trial.is_interrupted))
    context.disk.check_quota()
    if (failure := context.disk.failure()) and judgement.verdict not in ("crash", "mismatch"):
        reason = f"{failure}, so its output may be incomplete"
        judgement = Judgement("interrupted", judgement.phase, reason, judgement.dirty)
    if judgement.verdict in FAILED and ending.stall is None:
        place = trial.evidence.take_exit_evidence(judgement.stack)
        if place and judgement.failure and judgement.verdict in ("hang", "crash"):
            judgement = replace(judgement, failure=replace(judgement.failure, frame=place))
    sync_files(context.folder / trial_member(trial.number))
    stats = replace(measure(ending.heartbeats), results=(), objects=())
    context.journal.write(TrialMeasured(time.time(), trial.number, stats))
    end = replace(
        judgement.record(time.time(), trial.number),
        exit_code=ending.exit_code,
        signal=ending.signal,
        dirty=judgement.dirty or killed_leftovers or fault is not None,
        peak_memory_bytes=ending.peak_memory_bytes,
        sent_heartbeats=ending.sent_heartbeats,
        lines_after_signal=trial.watchdog.output.lines_after_end(),
    )
    context.journal.write(end)


def record_unstarted(trial: TrialState, judgement: Judgement) -> None:
    trial.context.journal.write(_by_cause(trial, judgement).record(time.time(), trial.number))


def _by_cause(trial: TrialState, judgement: Judgement) -> Judgement:
    """What Slurm or the plan's answer has cut short is not the repro's doing, nor the user's."""
    orders = trial.context.requests
    if orders.eviction and not trial.has_hung and judgement.verdict != "mismatch":
        reason = f"its worker was lost: {orders.eviction}"
        return Judgement("interrupted", judgement.phase, reason, dirty=trial.child is not None)
    if judgement.verdict == "stopped" and orders.is_settled and not trial.interruptions():
        return replace(judgement, reason="stopped, since another trial gave the plan its answer")
    return judgement


def _card_fault(trial: TrialState, needs_poll: bool) -> str | None:
    """A card may say that it needs a reset. After a stall, it has been asked already."""
    trial.await_poll()
    if needs_poll:
        trial.cards.start_poll(at_once=True)
        trial.await_poll()
    if fault := trial.cards.fault:
        trial.note(f"The card is dirty: {fault}.")
    return fault
