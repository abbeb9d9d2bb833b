"""Takes a trial's evidence and puts it on disk."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from triage.devices.probe import Background, ProbeError
from triage.model.evidence import Evidence
from triage.model.journal import EvidenceTaken
from triage.model.stacks import Frame, Stack, parse_dumps
from triage.recorder.context import WorkerContext
from triage.recorder.disk import sync_files
from triage.recorder.evidence.agent_dump import release_last_thread
from triage.recorder.evidence.snapshot import CaptureTarget, examine
from triage.recorder.evidence.source_lines import with_sources
from triage.recorder.process.tree import Child
from triage.recorder.trial.watchdog import Watchdog
from triage.session.layout import STDERR, STDOUT
from triage.session.line_index import last_lines
from triage.text.source import FileSource

_LAST_LINES = 15
_LONGEST_LINE = 500
_EXAMINATION_SECONDS = 30.0


class EvidenceCapture:
    def __init__(
        self, context: WorkerContext, trial: int, watchdog: Watchdog, source_copies: Mapping[Path, Path]
    ) -> None:
        self._context, self._trial, self._watchdog = context, trial, watchdog
        self._source_copies = source_copies
        self._taken = 0
        # As the child was told, also if the session's folder is renamed later.
        self._agents = None if context.plan.no_stacks else context.agent_folder
        # Of the latest stall.
        self.stuck_at: Frame | None = None
        self.latest: Evidence | None = None

    def examine(self, child: Child, cause: Literal["stall", "request"], look: Callable[[], None]) -> None:
        """`look` keeps watch meanwhile."""
        stall = self._watchdog.stall
        target = CaptureTarget(
            child.tree(), self._agents, stall.ranks if stall else (), Path.cwd(), self._source_copies
        )
        evidence = self._from_output(cause)
        work = Background(lambda: examine(target, evidence))

        def is_done() -> bool:
            look()
            return work.done

        self._context.requests.wait(is_done, _EXAMINATION_SECONDS)
        try:
            evidence = work.result("the look at its processes", 0)
        except ProbeError as error:
            evidence = replace(evidence, gaps=(str(error),))
        if cause == "stall":
            self.stuck_at = evidence.stacks[0].place if evidence.stacks else None
            self.latest = evidence
        self._keep(evidence)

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

    def take_exit_evidence(self, stack: Stack | None) -> None:
        self._keep(replace(self._from_output("exit"), stacks=(self._with_sources(stack),) if stack else ()))

    def _with_sources(self, stack: Stack) -> Stack:
        return with_sources(stack, Path.cwd(), self._source_copies)

    def _from_output(self, cause: Literal["stall", "request", "exit"]) -> Evidence:
        streams = (FileSource(self._watchdog.folder / name) for name in (STDOUT, STDERR))
        lines = tuple(line[:_LONGEST_LINE] for source in streams for line in last_lines(source, _LAST_LINES))
        return Evidence(time.time(), cause, last_lines=lines, warnings=self._watchdog.output.scanner.warnings)

    def _keep(self, evidence: Evidence) -> None:
        self._taken += 1
        folder = self._watchdog.folder
        with contextlib.suppress(OSError):
            for stack in evidence.stacks:
                (folder / "stacks").mkdir(exist_ok=True)
                name = "-".join(map(str, filter(None, [f"{self._taken:02d}", evidence.cause, stack.pid])))
                (folder / "stacks" / f"{name}.txt").write_text(stack.raw + "\n", "utf-8", "replace")
        self._context.journal.write(EvidenceTaken(time.time(), self._trial, evidence))
        sync_files(folder.resolve())
