"""Compares the op logs of a trial that has ended with those of earlier ones, in a fork of the recorder."""

import contextlib
import math
import os
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from triage.agent._triage_agent.way_table import CONTROL, PROVOKE_VARIABLE
from triage.model.blocks import Bullets
from triage.model.command import is_control
from triage.model.finding import Finding
from triage.model.journal import Found, TrialEnded, parse_record, record_line
from triage.model.op_findings import comparison_finding
from triage.model.ops import ComparisonScope, OpComparison
from triage.ops.comparison import Side, compare_trials, ops_of, reference_trial
from triage.recorder.context import RecorderContext
from triage.recorder.process.tree import run_in_fork
from triage.session.model import Trial

# The kind of a comparison that a stop has cut short. The next recorder makes it again.
STOPPED = "comparison-stopped"
# Of the differences in one scope, only so many keep the ops around them, which take some 5 kB.
_MOST_WITH_ROWS = 8
# Each may take a gigabyte.
_MOST_FORKS = 4
_SECONDS_AFTER_STOP = 2.0


@dataclass
class _Job:
    trial: Trial
    # The trials that it has yet to be held against.
    references: dict[ComparisonScope, Trial]
    pid: int = 0
    # The descriptor of the file that its fork writes to.
    result: int = -1
    deadline: float = math.inf


class Comparer:
    def __init__(self, context: RecorderContext) -> None:
        self._context = context
        self._jobs: dict[int, _Job] = {}
        # By arm and card, the trial that the others are held against.
        self._references: dict[tuple[str, int], Trial] = {}
        # A trial that repeats an earlier one's bits also repeats its findings.
        self._known: dict[object, tuple[Finding, ...]] = {}
        self._differences: Counter[str] = Counter()
        for trial in context.session.trials:
            self._becomes_reference(trial)

    def is_done(self, record: object) -> bool:
        """Advance the comparisons that a trial's end waits for, so that whoever sees the end has them too."""
        if not isinstance(record, TrialEnded):
            return True
        if self._awaits_control(record.trial):
            return False
        if record.trial not in self._jobs:
            trial = self._context.session.trial(record.trial)
            if trial is None or trial.start.continues or not ops_of(trial).digest:
                return True
            trial = replace(trial, end=record)
            self._jobs[trial.number] = _Job(trial, dict(self._choose_references(trial)))
        job = self._jobs[record.trial]
        if self._context.session.schedule.stopped and self._context.requests.counts["stop"]:
            job.deadline = min(job.deadline, time.monotonic() + _SECONDS_AFTER_STOP)
        for scope, reference in list(job.references.items()):
            key = (scope, reference.number, ops_of(job.trial).digest, job.trial.verdict)
            findings = None if job.pid else self._known.get(key)
            if (findings := findings or self._advance(job, scope, reference)) is None:
                return False
            self._known[key] = tuple(map(_without_rows, findings))
            self._write(job.trial.number, scope, findings)
            del job.references[scope]
        del self._jobs[record.trial]
        return True

    def _awaits_control(self, number: int) -> bool:
        """Tell whether the unprovoked trial, which this one is to be held against, is still running."""
        session = self._context.session
        own = session.trial(number) if session.plan.provoke else None
        return own is not None and any(
            (trial.arm, trial.card) == (own.arm, own.card) and trial.number < number
            for trial in session.running_trials
            if is_control(session.plan, trial.start)
        )

    def _becomes_reference(self, trial: Trial) -> bool:
        key = (trial.arm, trial.card)
        if trial.start.continues:
            return False
        if is_better := reference_trial([self._references.get(key, trial), trial]) is trial:
            self._references[key] = trial
        return is_better

    def _choose_references(self, trial: Trial) -> Iterator[tuple[ComparisonScope, Trial]]:
        """Hold each trial against one of its arm and card, and that one against other arms and cards."""
        if (arm := self._context.plan.arm(trial.arm)) and arm.compared_with:
            usual = (one for one in self._references.values() if one.arm == arm.compared_with)
            if found := min(usual, key=lambda one: one.card != trial.card, default=None):
                yield "arms", found
            return
        own = self._references.get((trial.arm, trial.card))
        if own and own.number != trial.number:
            yield "trials", own
            if not self._becomes_reference(trial):
                return
        self._references[trial.arm, trial.card] = trial
        plan, others = self._context.plan, sorted(self._references.values(), key=lambda other: other.number)
        if found := reference_trial(one for one in others if one.arm == trial.arm and one.card != trial.card):
            yield "cards", found
        # A search's arms are meant to compute other things.
        arms = (one for one in others if one.arm != trial.arm and one.card == trial.card)
        if (plan.same_digests or not plan.search) and (found := reference_trial(arms)):
            yield "arms", found

    def _advance(self, job: _Job, scope: ComparisonScope, reference: Trial) -> tuple[Finding, ...] | None:
        """Start the fork or look at it, and return its findings once it has ended."""
        context, is_late = self._context, time.monotonic() > job.deadline
        left, right = (Side(context.session, context.folder, trial) for trial in (reference, job.trial))
        wakeup = context.requests.wakeup

        def compare() -> None:
            os.write(job.result, record_line(Found(time.time(), scope, compare_trials(scope, left, right))))
            wakeup.wake()

        if ops_of(reference).digest == ops_of(job.trial).digest:
            return compare_trials(scope, left, right)
        if job.pid:
            # The launcher may have reaped it.
            with contextlib.suppress(ChildProcessError):
                if not os.waitpid(job.pid, os.WNOHANG)[0]:
                    if not os.fstat(job.result).st_size:
                        if not is_late:
                            return None
                        os.kill(job.pid, signal.SIGKILL)
                    os.waitpid(job.pid, 0)
            with open(job.result, "rb") as file:
                job.pid, line = 0, os.pread(job.result, os.fstat(file.fileno()).st_size, 0)
            if line.endswith(b"\n") and isinstance(found := parse_record(line), Found):
                return found.findings
        elif not is_late:
            if sum(other.pid > 0 for other in self._jobs.values()) >= _MOST_FORKS:
                return None
            # Not os.memfd_create, which some of conda's builds of Python lack.
            with contextlib.suppress(OSError), tempfile.TemporaryFile() as result:
                job.result = os.dup(result.fileno())
                job.pid = run_in_fork(compare, {job.result, *wakeup.descriptors})
                return None
        # The plan goes on, and the logs stay.
        note = (
            "The session was stopped first." if is_late else "The comparison failed; see the recorder's log."
        )
        finding = comparison_finding(OpComparison(scope, reference.number, job.trial.number, notes=(note,)))
        return (replace(finding, kind=STOPPED) if is_late else finding,)

    def _write(self, trial: int, scope: str, findings: tuple[Finding, ...]) -> None:
        self._differences[scope] += any(finding.call for finding in findings)
        if self._differences[scope] > _MOST_WITH_ROWS:
            findings = tuple(map(_without_rows, findings))
        own = self._context.session.trial(trial)
        if own and own.start.env.get(PROVOKE_VARIABLE) not in (None, CONTROL):
            findings = tuple(map(_as_provoked, findings))
        renumbered = tuple(
            replace(found, pair=replace(found.pair, right=trial), trials=(found.pair.left, trial))
            for found in findings
            if found.pair
        )
        self._context.journal.write(Found(time.time(), scope, renumbered, trial))


def _as_provoked(finding: Finding) -> Finding:
    """Replace the advice for a nondeterministic op, which this op only seems to be."""
    remedy = (
        "The later trial was provoked, so an input may not have been ready, or may have changed under it."
    )
    return replace(finding, kind="provoked-bits", remedy=remedy) if finding.call else finding


def _without_rows(finding: Finding) -> Finding:
    return replace(finding, blocks=tuple(block for block in finding.blocks if isinstance(block, Bullets)))
