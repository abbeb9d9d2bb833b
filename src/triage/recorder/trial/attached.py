"""The one trial of `attach`. The job is never a `Child`, so nothing that ends processes can reach it."""

import contextlib
import math
import os
import time
from dataclasses import replace
from pathlib import Path

import psutil

from triage.analysis.trial.stats import last_iteration, measure
from triage.analysis.verdicts.judge import Judgement
from triage.analysis.verdicts.wording import after_iteration
from triage.model.evidence import Evidence
from triage.model.failure import Verdict
from triage.model.journal import TrialMeasured
from triage.model.plan import Job
from triage.planning.jobs import with_descendants
from triage.recorder.trial.runner import record_verdict
from triage.recorder.trial.state import TrialState
from triage.session.layout import STDERR, STDOUT
from triage.text.humanize import duration, plural
from triage.text.source import FileSource

_HISTORY_BYTES = 32 << 20
# It is watched at least this long, and is stuck once it has been silent for so many of its iterations.
_SHORTEST_WATCH, _SILENT_ITERATIONS = 3.0, 10
# Only the stacks can speak for a job with no log, so it is watched longer.
_WATCH_WITHOUT_LOG = 6.0
_LOOKS_BETWEEN, _MOST_SAMPLED = 3, 4
# A loop that polls has a line or two.
_LINES_AT_WORK = 3
_PROGRESS_WITHOUT_LOG = "the job is making progress, as far as can be told without its log"


class RunningJob:
    def __init__(self, job: Job, folder: Path) -> None:
        self._roots = []
        for pid, began in job.processes.items():
            with contextlib.suppress(psutil.Error):
                if abs((process := psutil.Process(int(pid))).create_time() - began) < 1:
                    self._roots.append(process)
        self._folder, self._logs = folder, [FileSource(path) for path in job.logs]
        self._copied = [max(log.size() - _HISTORY_BYTES // len(self._logs), 0) for log in self._logs]
        self.began = min(job.processes.values(), default=None)
        self.written_at = [os.stat(path).st_mtime if os.path.exists(path) else 0.0 for path in job.logs]

    def tree(self) -> list[psutil.Process]:
        return with_descendants(self._roots)

    def copy_logs(self, before: float = math.inf) -> None:
        """Copies what is new in those that were last written before a time. The first stands for stdout."""
        for position, log in enumerate(self._logs):
            if self.written_at[position] >= before:
                continue
            data = log.read(self._copied[position], min(log.size() - self._copied[position], _HISTORY_BYTES))
            self._copied[position] += len(data)
            with (self._folder / (STDERR if position else STDOUT)).open("ab") as copy:
                copy.write(data)

    def bytes_written(self) -> int:
        """Counts what goes to a terminal or a pipe too."""
        total = 0
        for process in self.tree():
            with contextlib.suppress(psutil.Error):
                total += process.io_counters().write_chars
        return total


def run_attached(trial: TrialState) -> None:
    context, watchdog = trial.context, trial.watchdog
    assert context.plan.job is not None
    watchdog.folder.mkdir(parents=True, exist_ok=True)
    context.journal.remember(trial.start)
    if context.plan.script:
        trial.observer.before_launch()
    job = RunningJob(context.plan.job, watchdog.folder)
    # What an older log holds came before the last progress, and so is no word on the hang.
    for before in (max(job.written_at, default=0) - 1, math.inf):
        job.copy_logs(before)
        watchdog.read()
        while watchdog.output.is_behind and not trial.is_interrupted:
            watchdog.read()
    trial.cards.start_poll()
    judgement = _Looks(trial, job).judge()
    if judgement is None and context.plan.device_dump:
        trial.evidence.look_inside(job, lambda: trial.is_interrupted)
    ending = watchdog.finish(watchdog.with_final_stall(watchdog.before_stopping()))
    if judgement is None:
        evidence = trial.evidence
        record_verdict(trial, replace(ending, stuck_at=evidence.stuck_at, evidence=evidence.latest), False)
    else:
        context.journal.write(TrialMeasured(time.time(), trial.number, measure(ending.heartbeats)))
        context.journal.write(judgement.record(time.time(), trial.number))


class _Looks:
    def __init__(self, trial: TrialState, job: RunningJob) -> None:
        self._trial, self._job, self._watchdog = trial, job, trial.watchdog
        self._plan, self._began = trial.context.plan, time.time()
        self._history, self._written = self._watchdog.output.heartbeats, job.bytes_written()
        self._history_bytes = self._watchdog.output.bytes_written
        # A log that counts no iterations may not be where the job shows its progress.
        self._has_log = self._history.iterations > 0
        written_at = job.written_at[:1] if self._history.stream == STDOUT else job.written_at[1:]
        self._silent_since = (
            min(max(written_at), self._began) if self._has_log and written_at else self._began
        )

    def judge(self) -> Judgement | None:
        """Returns None if the job is stuck. Its stall and its evidence are recorded by then."""
        trial, evidence, needed = self._trial, self._trial.evidence, self._silence_needed()
        shortest = _SHORTEST_WATCH if self._has_log else _WATCH_WITHOUT_LOG
        longest = max(self._plan.stall, shortest)
        watch = min(max(needed - (self._began - self._silent_since), min(shortest, needed)), longest)
        looks = [evidence.take(self._job, "request", self._look)]
        if not (looks[0].processes or trial.is_interrupted):
            is_slurm = self._plan.job and self._plan.job.slurm_job
            return self._ended("setup", "; ".join(looks[0].gaps[:2]) if is_slurm else "the job has ended")
        for step in range(1, _LOOKS_BETWEEN + 2):
            left = self._began + watch * step / (_LOOKS_BETWEEN + 1) - time.time()
            if trial.wait(lambda: bool(self._progress()) or trial.is_interrupted, max(left, 0)):
                break
            if step > _LOOKS_BETWEEN or 0 < len(looks[0].stacks) <= _MOST_SAMPLED:
                looks.append(evidence.take(self._job, "stall", self._look))
        for gap in looks[-1].gaps[:3]:
            trial.context.journal.note(f"Not seen: {gap}.")
        if verdict := self._unless_stuck(looks, needed):
            evidence.keep(replace(looks[-1], cause="request", culprit=None))
            return verdict
        self._watchdog.call_silent_since(self._silent_since)
        evidence.keep(looks[-1])
        if not self._has_log:
            trial.context.journal.note(
                f"No log shows its iterations, so a step of over {duration(watch)} would look the same. "
                "Name the log with --log, or watch longer with --stall."
            )
        return None

    def _unless_stuck(self, looks: list[Evidence], needed: float) -> Judgement | None:
        silent = time.time() - self._silent_since
        last = after_iteration(last_iteration(self._history))
        if progress := self._progress():
            return self._ended("pass", f"the job is making progress: {progress}")
        if self._trial.is_interrupted:
            return self._ended("stopped", "the look was stopped, and the job runs on")
        if not looks[-1].processes:
            return self._ended("setup", "the job ended while it was watched")
        if not self._has_log and self._job.bytes_written() > self._written:
            return self._ended("pass", f"{_PROGRESS_WITHOUT_LOG}: it keeps writing")
        if not self._has_log and _is_at_work(looks):
            return self._ended("pass", f"{_PROGRESS_WITHOUT_LOG}: its stacks keep changing")
        if _is_at_work(looks):
            reason = f"its stacks keep changing, but its log shows no progress for {duration(silent)}{last}"
            return self._ended("setup", reason)
        if not (self._has_log or looks[-1].stacks):
            return self._ended("setup", f"it has no log and gave no stack: {'; '.join(looks[-1].gaps[:1])}")
        if silent < needed - 0.5:
            reason = f"it has been silent for {duration(silent)}{last}, which is not long for this job"
            return self._ended("setup", f"{reason}. Give --stall {needed:.0f} to wait")
        return None

    def _silence_needed(self) -> float:
        if self._plan.stall_given:
            return self._plan.stall
        if not self._has_log:
            return _WATCH_WITHOUT_LOG
        if latency := measure(self._history).latency:
            usual = latency.steady_p99 / 1000
        else:
            usual = (self._silent_since - (self._job.began or self._silent_since)) / self._history.iterations
        return max(_SILENT_ITERATIONS * usual, _SHORTEST_WATCH)

    def _look(self) -> None:
        self._job.copy_logs()
        self._trial.look()
        self._watchdog.read()

    def _progress(self) -> str | None:
        self._look()
        now, seconds = self._watchdog.output.heartbeats, duration(time.time() - self._began)
        has_grown = self._watchdog.output.bytes_written > self._history_bytes
        if has_grown and (more := now.iterations - self._history.iterations) > 0:
            return f"{plural(more, 'more iteration')} in {seconds}, up to iteration {last_iteration(now)}"
        return None

    def _ended(self, verdict: Verdict, reason: str) -> Judgement:
        return Judgement(verdict, self._history.phase(), reason, runs_again=False)


def _is_at_work(looks: list[Evidence]) -> bool:
    """Tells whether some process was seen at several of its own lines. Of two looks, most must differ."""
    lines: dict[object, set[object]] = {}
    for look in looks:
        for stack in look.stacks:
            own = tuple(frame for thread in stack.threads[:1] for frame in thread.frames if frame.own)
            lines.setdefault(stack.pid, set()).add(own)
    if len(looks) > 2:
        return any(len(seen) >= _LINES_AT_WORK for seen in lines.values())
    return 2 * sum(len(seen) > 1 for seen in lines.values()) > len(lines)
