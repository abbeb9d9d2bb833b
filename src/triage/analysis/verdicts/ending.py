"""All that is known of how a trial ended, for its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from triage.analysis.output.exceptions import Raised, cause_in
from triage.analysis.output.launchers import Death, job_failure_in
from triage.analysis.output.tests_log import TestProgress
from triage.devices.messages import MessageKind
from triage.model.evidence import Evidence
from triage.model.finding import Finding
from triage.model.heartbeats import PHASES, Heartbeats
from triage.model.journal import StallFlagged
from triage.model.stacks import Frame, Stack, parse_dumps

EndedBy = Literal["user", "time-limit", "kill", "attach"]


@dataclass(frozen=True)
class Ending:
    heartbeats: Heartbeats
    # Both are None for a bare log, and for a process that could not be killed.
    exit_code: int | None = None
    signal: str | None = None
    signals_sent: frozenset[str] = frozenset()
    # The last part of each, up to where we began to stop the trial.
    stdout: str = ""
    stderr: str = ""
    # The output of both that follows the last progress, and some that came before it.
    after_progress: str = ""
    before_silence: str = ""
    messages: Mapping[MessageKind, str] = field(default_factory=dict)
    tests: TestProgress = field(default_factory=TestProgress)
    # The first line that --fail-on matches.
    failing_line: str | None = None
    # The stall that it was ended in, how long that had lasted, and where.
    stall: StallFlagged | None = None
    stalled_seconds: float = 0.0
    stuck_at: Frame | None = None
    # What made that stall a hang, if not its length.
    ended_by: EndedBy | None = None
    # The lock outside the trial that it waited for, and never got.
    missed_lock: str | None = None
    # The latest look at that stall, or what the card said of a crash.
    evidence: Evidence | None = None
    # Where its ops stood, if they were logged.
    ops: tuple[Finding, ...] = ()
    hashed_ops: int = 0
    # The --timeout that it has reached.
    timeout: float | None = None
    # Of a bare log: the last dump after its last progress, and whether that shows it to be stuck.
    dump: Stack | None = None
    is_stuck: bool = False
    is_log: bool = False
    stopped_by_user: bool = False
    sends_heartbeats: bool = False
    out_of_memory: bool = False
    peak_memory_bytes: int | None = None
    # Children that their Python parents saw die before we sent any signal, and a stack that stderr lacks.
    deaths: tuple[Death, ...] = ()
    hidden_stack: Stack | None = None
    # Why a healthy run may look silent.
    silence_hint: str | None = None
    # The script calls something that fails in a process with the agent's thread.
    needs_one_thread: bool = False

    @property
    def was_killed(self) -> bool:
        return bool(self.signals_sent - {"SIGINT"})

    @property
    def has_heartbeats(self) -> bool:
        events = self.heartbeats.events
        return bool(self.heartbeats.series) or any(event.kind in (*PHASES, "result") for event in events)

    @property
    def sent_heartbeats(self) -> bool | None:
        """Progress that was only inferred does not show that every trial would print some."""
        is_inferred = self.heartbeats.basis == "inferred" and (self.has_heartbeats or self.tests.starts)
        return None if is_inferred else self.has_heartbeats

    @property
    def has_iterated(self) -> bool:
        """A bar that has run to its end may have been no more than preparation."""
        is_over = any(counter.is_loop and counter.is_over for counter in self.heartbeats.counters)
        return self.heartbeats.iterations > 0 and not (is_over and self.heartbeats.basis == "inferred")

    @cached_property
    def output(self) -> str:
        return self.stderr if self.is_log else f"{self.stdout}\n{self.stderr}"

    @cached_property
    def job_failure(self) -> str | None:
        return job_failure_in(self.output)

    @cached_property
    def exception(self) -> Raised | None:
        return cause_in(self.stderr, self.job_failure is not None)

    @cached_property
    def fatal_stack(self) -> Stack | None:
        return next((stack for stack in reversed(parse_dumps(self.stderr)) if stack.fatal), self.hidden_stack)

    @property
    def first_death(self) -> Death | None:
        """Parents send SIGKILL too, so that counts only for a loader's worker, or if memory ran out."""
        for death in self.deaths:
            if death.signal != "SIGKILL" or self.out_of_memory or death.process != "child process":
                return death
        return None
