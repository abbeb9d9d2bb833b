"""Workers as the tasks of a Slurm job array. Only Slurm is asked whether they live."""

import math
import os
import re
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass

from triage.devices.probe import Background, ProbeError, run_probe
from triage.devices.system import read_value
from triage.model.journal import WorkerQueued
from triage.recorder.channel import Channel
from triage.recorder.client import python_call
from triage.recorder.context import Halt, RecorderContext
from triage.session.layout import PRIVATE
from triage.session.line_index import last_lines
from triage.text.hashing import sha256_of
from triage.text.sanitize import one_line
from triage.text.source import FileSource

_CLUSTERS = f"{PRIVATE}/slurm-clusters"
_ANSWER_SECONDS = 60.0
_CANCEL_SECONDS = 90.0
# Slurm's controller serves everyone, so it is asked often only at first, when most goes wrong.
_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.5, 10.0
# It is left out of Slurm's words, since redaction may take a short name for an ordinary word.
_NODE_NAME = re.compile(r"^slurmstepd\S* error: | ON \S+")
_ENDED = frozenset(
    {"COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL", "DEADLINE"}
    | {"OUT_OF_MEMORY"}
)


@dataclass(frozen=True)
class _Task:
    state: str
    reason: str


class SlurmLauncher:
    def __init__(self, context: RecorderContext) -> None:
        self._context = context
        self.size = context.plan.slurm or 0
        # Our jobs are found by this name. An id may have been given to another job since it was ours.
        identity = f"{context.session.header.created} {context.plan.cwd}"
        self._name = f"triage-{sha256_of([os.fsencode(identity)])[:12]}"
        self._jobs: dict[int, str] = {}
        self._poll: Background[dict[str, _Task]] | None = None
        self._began, self._polled_at = time.monotonic(), -math.inf

    @property
    def _ours(self) -> list[str]:
        """Return the options that select our jobs, on whichever clusters sbatch has put them."""
        clusters = ",".join(dict.fromkeys((read_value(self._context.folder / _CLUSTERS) or "").split()))
        options = [f"--name={self._name}", f"--user={os.getuid()}"]
        return [*options, f"--clusters={clusters}"] if clusters else options

    def launch(self, channels: Mapping[int, Channel], replacing: int | None = None) -> None:
        context = self._context
        worker = [*python_call("triage.cli.record", "work"), str(context.folder), str(min(channels))]
        logs = str(context.folder / PRIVATE).replace("%", "%%") + "/slurm-%A_%a.log"
        # Ours come last, and so win. A task that was requeued would write to its first run's files.
        words = [
            *("sbatch", *shlex.split(context.plan.sbatch or ""), "--parsable", "--no-requeue"),
            *(f"--job-name={self._name}", f"--array=0-{len(channels) - 1}", f"--output={logs}"),
            f"--wrap=exec {shlex.join(worker)}",
        ]
        try:
            array = run_probe(words, _ANSWER_SECONDS, error_lines=4).strip().rpartition("\n")[2]
        except ProbeError as error:
            raise Halt(
                f"Slurm did not take the job: {error}. Check --sbatch against `sinfo`, and that Slurm is up."
            ) from None
        array, _, cluster = array.partition(";")
        # A later recorder must find the jobs too.
        with (context.folder / _CLUSTERS).open("a") as file:
            print(cluster, file=file)
        for task, number in enumerate(channels):
            self._jobs[number] = f"{array}_{task}"
            context.journal.write(WorkerQueued(time.time(), number, self._jobs[number]))

    def gone(self) -> dict[int, str]:
        tasks = self._latest_tasks()
        if tasks is None:
            return {}
        found = {}
        for worker, job in list(self._jobs.items()):
            task = tasks.get(job)
            # On a lost node, a job stays COMPLETING.
            if task is None or task.state in _ENDED or task.state == "COMPLETING":
                found[worker] = self._how_it_ended(self._jobs.pop(worker), task)
            elif task.state == "PENDING":
                self._note_reason(worker, job, task.reason)
        return found

    def close(self) -> None:
        """Also ends the jobs of an earlier recorder."""
        deadline = time.monotonic() + _CANCEL_SECONDS
        try:
            if self._has_jobs():
                run_probe(["scancel", *self._ours], _ANSWER_SECONDS, _own_variables())
            while self._has_jobs():
                if time.monotonic() > deadline:
                    raise ProbeError("they are still in the queue")
                time.sleep(_FIRST_POLL_SECONDS)
        except ProbeError as error:
            self._context.journal.note(
                f"Slurm may still have jobs of this session: {error}. Run `scancel {shlex.join(self._ours)}`."
            )

    def _has_jobs(self) -> bool:
        return any(task.state not in _ENDED for task in self._tasks().values())

    def _tasks(self) -> dict[str, _Task]:
        words = ["squeue", *self._ours, "--all", "--array", "--noheader", "--states=all", "--format=%i|%T|%r"]
        lines = run_probe(words, _ANSWER_SECONDS, _own_variables()).split("\n")
        rows = (line.split("|", 2) for line in lines)
        return {row[0].strip(): _Task(row[1], row[2]) for row in rows if len(row) == 3}

    def _latest_tasks(self) -> dict[str, _Task] | None:
        """None until there is a new answer. A controller that is down says nothing of the workers."""
        now = time.monotonic()
        interval = min(_FIRST_POLL_SECONDS + (now - self._began) / 20, _LONGEST_POLL_SECONDS)
        if self._poll is None and now - self._polled_at >= interval:
            self._poll, self._polled_at = Background(self._tasks), now
        if self._poll is None or not self._poll.done:
            return None
        poll, self._poll = self._poll, None
        try:
            return poll.result("squeue", 0)
        except ProbeError as error:
            self._context.journal.note(f"Slurm could not be asked about the workers: {error}.")
            return None

    def _note_reason(self, worker: int, job: str, reason: str) -> None:
        queued = self._context.session.workers[worker].queued
        if queued and reason not in ("None", queued.reason):
            self._context.journal.write(WorkerQueued(time.time(), worker, job, reason))

    def _how_it_ended(self, job: str, task: _Task | None) -> str:
        """In Slurm's own words."""
        log = FileSource(self._context.folder / PRIVATE / f"slurm-{job}.log")
        said = [task.state, task.reason] if task else ["no longer in the queue"]
        said += [one_line(_NODE_NAME.sub("", line), 300) for line in last_lines(log, 1)]
        return f"Slurm's job {job} ended ({', '.join(each for each in said if each not in ('', 'None'))})"


def _own_variables() -> dict[str, str]:
    """Without the user's default filters, which could hide our jobs."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
