"""Takes a trial's evidence and puts it on disk."""

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import psutil

from triage.devices.cuda_dump import dumped
from triage.devices.probe import Background, ProbeError
from triage.devices.tool_log import Deadline
from triage.model.evidence import Evidence, EvidenceCause
from triage.model.journal import EvidenceTaken, TrialStarted
from triage.model.stacks import Frame, Stack, parse_dumps
from triage.planning.jobs import with_descendants
from triage.recorder.command import TRIAL_MARKER, dump_folder
from triage.recorder.context import WorkerContext
from triage.recorder.disk import sync_files
from triage.recorder.evidence.agent_dump import release_last_thread, without_agent
from triage.recorder.evidence.device_dump import DUMP_SECONDS, DeviceDump
from triage.recorder.evidence.look import is_python, with_sources
from triage.recorder.evidence.native_stacks import NATIVE_SECONDS, with_native_stacks
from triage.recorder.evidence.py_spy import find_py_spy
from triage.recorder.evidence.snapshot import CaptureTarget, examine
from triage.recorder.process.sampling import name_processes
from triage.recorder.process.tree import Child
from triage.recorder.process.workload import workloads_of
from triage.recorder.trial.watchdog import Watchdog
from triage.session.layout import STDERR, STDOUT, trial_member
from triage.session.line_index import last_lines
from triage.session.shared_frames import distinct_stacks
from triage.text.source import FileSource

_LAST_LINES = 15
_LONGEST_LINE = 500
_EXAMINATION_SECONDS = 60.0
# Native frames go under Python frames, so those must be no older than this.
_FRESH_SECONDS = 2.0
# For work that has reached its deadline to hand in what it has.
_WIND_UP_SECONDS = 2.5
_ABORTED_BY_DUMP = "The device dump aborts the process, so an abort at the end of its output is no finding."
_NO_AGENT = (
    "The agent did not reach one of the trial's Python processes, so its stacks {}, and it logs no ops. "
    "Leave out python's -I, -E and -S, and let the wrapper keep the path: PYTHONPATH=$PYTHONPATH:FOLDER."
)

_Step = Callable[[Evidence, Deadline], Evidence]


class Watched(Protocol):
    """A trial's own child, or a job that triage did not start."""

    def tree(self) -> list[psutil.Process]: ...


class EvidenceCapture:
    def __init__(
        self,
        context: WorkerContext,
        start: TrialStarted,
        watchdog: Watchdog,
        source_copies: Mapping[Path, Path],
    ) -> None:
        self._context, self._trial, self._watchdog = context, start.trial, watchdog
        self._source_copies = source_copies
        self._taken = 0
        # As the child was told, also if the session's folder is renamed later.
        self._agents = None if context.plan.no_stacks else context.agent_folder
        self._dumps = dump_folder(context.agent_folder)
        self._fault: Evidence | None = None
        # Of the latest stall.
        self.stuck_at: Frame | None = None
        self.latest: Evidence | None = None
        self.at_silence: Evidence | None = None
        self._lacked_agent: set[int] = set()
        self._command, self._marker = start.command, start.env.get(TRIAL_MARKER) or ""
        self.workload: list[psutil.Process] = []

    def examine(self, child: Watched, cause: EvidenceCause, look: Callable[[], object]) -> None:
        self.keep(self.take(child, cause, look))

    def take(self, child: Watched, cause: EvidenceCause, look: Callable[[], object]) -> Evidence:
        """Returns a look at its processes, which is not recorded yet. `look` keeps watch meanwhile."""
        stall, job, tree = self._watchdog.stall, self._context.plan.job, child.tree()
        target = CaptureTarget(
            () if job else tree,
            self._agents,
            stall.ranks if stall else (),
            self._source_copies,
            tree if job else with_descendants(self.find_workload(tree)),
            job.slurm_job if job else None,
            self._marker,
        )
        evidence = self._from_output(cause)
        work = Background(lambda: examine(target, evidence))

        def is_done() -> bool:
            look()
            return work.done

        self._context.requests.wait(is_done, _EXAMINATION_SECONDS)
        try:
            return work.result("the look at its processes", 0)
        except ProbeError as error:
            return replace(evidence, gaps=(str(error),))

    def keep(self, evidence: Evidence) -> None:
        if evidence.cause == "stall":
            self.stuck_at = evidence.stacks[0].place if evidence.stacks else None
            self.latest = evidence
        elif evidence.cause == "silence":
            self.at_silence = evidence
        self._keep(evidence)

    def find_workload(self, tree: list[psutil.Process]) -> list[psutil.Process]:
        """Looks for a container's workload, if the trial's own processes are only its client."""
        if not self.workload and (found := workloads_of(tree, self._command, self._marker)):
            names = name_processes(process.pid for process in found)
            how = "another namespace, began after the trial, and runs the end of its command"
            self.workload = found if len(found) == 1 else []
            text = f"Its workload is taken to be {names}, which is in {how}."
            unsure = (
                f"Its workload cannot be told: each of {names} is in {how}. Put {{trial_dir}} in the command."
            )
            self._context.journal.note(text if self.workload else unsure, self._trial)
        return self.workload

    def adopt_silence(self) -> None:
        """Make the look at a silence that of the stall which the silence has turned out to be."""
        if self.at_silence:
            self.latest = replace(self.at_silence, cause="stall")
            self.stuck_at = self.latest.stacks[0].place if self.latest.stacks else None
            self._record(self.latest)

    def check_agents(self, child: Child) -> bool:
        """Return whether every Python process has an agent. One that lacks it twice in a row gets a note."""
        if self._agents is None:
            return True
        pythons = [process for process in child.tree() if is_python(process)]
        lacking = without_agent([process.pid for process in pythons], self._agents)
        for process in pythons:
            with contextlib.suppress(psutil.Error):
                parent = process.parent()
                is_fork = parent and parent in pythons and parent.cmdline() == process.cmdline()
                if process.pid in lacking & self._lacked_agent and not is_fork:
                    fallback = "come from py-spy" if find_py_spy() else "need py-spy (pip install py-spy)"
                    self._context.journal.note(_NO_AGENT.format(fallback))
        self._lacked_agent = lacking
        return not lacking

    def look_inside(self, child: Watched, gives_up: Callable[[], bool]) -> None:
        """Takes what would disturb a trial that could still recover."""
        context, agents = self._context, self._agents
        if gives_up() or not (agents or context.plan.device_dump):
            return
        if self.latest is None or time.time() - self.latest.t > _FRESH_SECONDS:
            stuck_at = self.stuck_at
            self.examine(child, "stall", gives_up)
            self.stuck_at = self.stuck_at or stuck_at
        # A debugger pauses a process, and a container's is not ours to pause unasked.
        if agents and (context.plan.device_dump or not self.workload):
            self._add(
                lambda evidence, deadline: with_native_stacks(evidence, agents, self._logs, deadline),
                Deadline(NATIVE_SECONDS),
                gives_up,
            )
        if context.plan.device_dump and not gives_up():
            # tt-triage has been known to reboot a host.
            context.flush()
            processes, earlier = [*child.tree(), *with_descendants(self.workload)], dumped(self._dumps)
            self._add(
                lambda evidence, deadline: self._device_dump(deadline).at_hang(evidence, processes),
                Deadline(DUMP_SECONDS),
                gives_up,
            )
            if dumped(self._dumps) != earlier:
                context.journal.note(_ABORTED_BY_DUMP, self._trial)

    def read_fault_dumps(self) -> None:
        """The driver dumps by itself when a kernel faults."""
        if self._context.plan.device_dump and dumped(self._dumps):
            self.latest = self._fault = self._extended(
                self._from_output("exit"),
                lambda evidence, deadline: self._device_dump(deadline).from_cuda_dumps(evidence),
                Deadline(DUMP_SECONDS),
                lambda: self._context.requests.eviction is not None,
            )

    def release_idle_agent(self, child: Child) -> None:
        if self._agents:
            release_last_thread(child.pid, self._agents)

    def take_own_dump(self) -> None:
        """The script's own timer is the last resort for a stall that gave no stack."""
        dumps = parse_dumps(self._watchdog.output.tail(STDERR))
        if self.stuck_at is None and dumps and not dumps[-1].fatal:
            stack = self._with_sources(dumps[-1])
            self.stuck_at = stack.place
            self._keep(replace(self._from_output("stall"), stacks=(stack,)))

    def take_exit_evidence(self, stack: Stack | None) -> Frame | None:
        """Records how a failed trial left, and returns the stack's place with its line of source."""
        stacks = (self._with_sources(stack),) if stack else ()
        self._keep(replace(self._fault or self._from_output("exit"), stacks=stacks))
        return stacks[0].place if stacks else None

    @property
    def _logs(self) -> Path:
        """By a path that other processes can use too."""
        return self._context.folder / trial_member(self._trial) / "stacks"

    def _device_dump(self, deadline: Deadline) -> DeviceDump:
        return DeviceDump(self._context.plan, self._dumps, self._logs, deadline)

    def _add(self, step: _Step, deadline: Deadline, gives_up: Callable[[], bool]) -> None:
        """The record keeps its time, by which it replaces the earlier one."""
        assert self.latest is not None
        self.latest = self._extended(self.latest, step, deadline, gives_up)
        self._record(self.latest)

    def _extended(
        self, evidence: Evidence, step: _Step, deadline: Deadline, gives_up: Callable[[], bool]
    ) -> Evidence:
        work = Background(lambda: step(evidence, deadline))
        if self._context.requests.wait(lambda: gives_up() or work.done, deadline.seconds) and not work.done:
            deadline.cancelled.set()
        try:
            return work.result("the debugger", _WIND_UP_SECONDS)
        except ProbeError as error:
            return replace(evidence, gaps=(*evidence.gaps, str(error)))

    def _with_sources(self, stack: Stack) -> Stack:
        return with_sources(stack, Path.cwd(), self._source_copies)

    def _from_output(self, cause: EvidenceCause) -> Evidence:
        streams = (FileSource(self._watchdog.folder / name) for name in (STDOUT, STDERR))
        lines = tuple(line[:_LONGEST_LINE] for source in streams for line in last_lines(source, _LAST_LINES))
        return Evidence(time.time(), cause, last_lines=lines, warnings=self._watchdog.output.scanner.warnings)

    def _keep(self, evidence: Evidence) -> None:
        self._taken += 1
        folder = self._watchdog.folder
        with contextlib.suppress(OSError):
            for stack in distinct_stacks(evidence.stacks):
                (folder / "stacks").mkdir(exist_ok=True)
                name = "-".join(map(str, filter(None, [f"{self._taken:02d}", evidence.cause, stack.pid])))
                (folder / "stacks" / f"{name}.txt").write_text(stack.raw + "\n", "utf-8", "replace")
        self._record(evidence)

    def _record(self, evidence: Evidence) -> None:
        self._context.journal.write(EvidenceTaken(time.time(), self._trial, evidence))
        sync_files(self._watchdog.folder.resolve())
