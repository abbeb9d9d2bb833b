"""`suspects` in the recorder."""

import re
import shlex
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from triage.analysis.failures.hang_sites import stall_evidence
from triage.model.plan import Arm
from triage.model.search import SearchState, SuspectResult
from triage.recorder.context import RecorderContext
from triage.searches.driver import Driver, command_by_hand
from triage.searches.engine import Engine
from triage.searches.hunt import Hunt
from triage.searches.scheduler import SearchScheduler
from triage.searches.suspects.engine import BASELINE, Suspects
from triage.searches.suspects.load import CpuLoad
from triage.searches.suspects.switches import (
    BY_THE_AGENT,
    CPU_LOAD,
    DETERMINISTIC,
    PYTHON,
    SUSPECT_BY_NAME,
    SUSPECTS,
)
from triage.session.layout import STDERR, STDOUT, trial_member
from triage.session.model import Trial
from triage.text.humanize import listed
from triage.text.sanitize import one_line
from triage.text.source import FileSource

_TRIALS_SEARCHED, _BYTES_SEARCHED = 2, 1 << 24
_REFUSAL = re.compile(r"([^: ][^:]*?) does not have a deterministic implementation")


class SuspectsDriver(Driver[str]):
    moves_failure = frozenset(suspect.name for suspect in SUSPECTS if suspect.moves_failure)

    def __init__(self, context: RecorderContext) -> None:
        super().__init__(context)
        self._load = CpuLoad()
        # The trials that may still start under the load that is on.
        self._places_under_load = 0

    def new_engine(self) -> Suspects:
        left_out = self.left_out()
        known = filter(
            None, (SUSPECT_BY_NAME.get(name) for name in self.search.suspects if name not in left_out)
        )
        rows = [SuspectResult(suspect.name, suspect.switch, "open") for suspect in known]
        return Suspects(rows, self.search.confidence)

    def left_out(self) -> tuple[str, ...]:
        """The agent must have seen no import of the framework in a whole run, or a hang no Python at all."""
        session = self.context.session
        seen = session.provenances.values()
        first = next(
            (trial for trial in session.trials if trial.arm == self.start.name and trial.valid), None
        )
        has_python = any(provenance.interpreters for provenance in seen)
        if not first or not (has_python or _is_native(first)):
            return ()
        used = {None, PYTHON if has_python else None, *(name for each in seen for name in each.frameworks)}
        return tuple(
            suspect.name
            for suspect in SUSPECTS
            if suspect.needs not in used and suspect.name in self.search.suspects
        )

    def arm_of(self, setting: str) -> Arm:
        if setting == BASELINE:
            return self.start
        return replace(self.start, name=setting, env={**self.start.env, **SUSPECT_BY_NAME[setting].env})

    def setting_of(self, arm: Arm) -> str:
        return BASELINE if arm.name == self.start.name else arm.name

    def choose(self, engine: Engine[str], running: list[str]) -> str | None:
        """The load reaches every worker, so its trials run only beside each other, one for each worker."""
        chosen = engine.choose(running)
        if CPU_LOAD.name in running:
            return CPU_LOAD.name if chosen is not None and self._places_under_load else None
        return None if chosen == CPU_LOAD.name and running else chosen

    def prepare(self, arm: Arm) -> bool:
        if arm.name == CPU_LOAD.name:
            session = self.context.session
            if not session.running_trials:
                self._places_under_load = len(session.living_workers)
            self._places_under_load -= 1
            self._load.start()
        return False

    def after_trials(self) -> None:
        if not self.context.session.running_trials:
            self._load.stop()

    def close(self) -> None:
        self._load.stop()

    def describe(self, state: SearchState, hunt: Hunt) -> SearchState:
        rows = tuple(replace(row, implies=_implication(row, hunt)) for row in state.suspects)
        state = _with_refusal(
            replace(state, suspects=tuple(self._with_proof(row, hunt) for row in rows)), hunt
        )
        if left_out := self.left_out():
            lacking = " or ".join(sorted({SUSPECT_BY_NAME[name].needs or "" for name in left_out}))
            note = f"Left out, since the program does not use {lacking}: {listed(left_out, 8)}."
            state = replace(state, notes=(*state.notes, note))
        first = next((row for row in state.suspects if row.matters), None)
        if first is None:
            return state
        return replace(state, arm=first.name, command=self._command(self.arm_of(first.name), hunt))

    def _with_proof(self, row: SuspectResult, hunt: Hunt) -> SuspectResult:
        """Say so if the runtime would have confirmed the switch, and did not in its first trials."""
        proof = SUSPECT_BY_NAME[row.name].proof
        own = [
            seen.trial.number for seen in hunt.observations if seen.trial.arm == row.name and seen.trial.valid
        ]
        folders = [self.context.folder / trial_member(number) for number in own[:_TRIALS_SEARCHED]]
        if proof is None or not folders or any(_has_said(folder, proof) for folder in folders):
            return row
        doubt = "The runtime never said that it took effect, so its count may say nothing about it."
        return replace(row, implies=f"{doubt} {row.implies}".rstrip())

    def _command(self, arm: Arm, hunt: Hunt) -> str:
        """What no variable does is done by triage, or by the shell."""
        plan = self.context.plan
        line = command_by_hand(plan, arm, hunt)
        if SUSPECT_BY_NAME[arm.name] in BY_THE_AGENT:
            return f"triage run -- sh -c {shlex.quote(line)}" if plan.before else f"triage run -- {line}"
        if arm.name == CPU_LOAD.name:
            busy = "for _ in $(seq $(nproc)); do (while kill -0 $$; do :; done) 2>/dev/null & done"
            return shlex.join(["sh", "-c", f"{busy}; {line}"])
        return line


def _is_native(trial: Trial) -> bool:
    processes = stall_evidence(trial.open_stall).processes if trial.open_stall else ()
    return bool(processes) and not any(
        re.search("python|docker|podman", state.command) for state in processes
    )


@lru_cache(maxsize=64)
def _has_said(trial_folder: Path, proof: str) -> bool:
    logs = (
        FileSource(trial_folder / name).read(0, _BYTES_SEARCHED) for name in (STDOUT, STDERR, "switches.log")
    )
    return any(proof.encode() in log for log in logs)


def _implication(row: SuspectResult, hunt: Hunt) -> str:
    suspect = SUSPECT_BY_NAME[row.name]
    if row.effect not in ("changes", "cannot-run"):
        meanings = {"vanishes": suspect.if_vanishes, "more-frequent": suspect.if_more_frequent}
        return meanings.get(row.effect, "")
    own = (seen.trial for seen in reversed(hunt.observations) if seen.trial.arm == row.name)
    end = next((trial.end for trial in own if trial.verdict != "pass"), None)
    return f"Trial {end.trial} ended as {end.verdict}: {one_line(end.reason, 300)}" if end else ""


def _with_refusal(state: SearchState, hunt: Hunt) -> SearchState:
    """In deterministic mode, an op that has no such kernel raises. If bits are hunted, that is a finding."""
    hunted = hunt.hunted
    failures = (seen.failure for seen in hunt.observations if seen.trial.arm == DETERMINISTIC.name)
    refusal = next(
        filter(None, (_REFUSAL.search(failure.message or "") for failure in failures if failure)), None
    )
    if refusal is None or hunted is None or (hunted.failure and hunted.failure.verdict != "mismatch"):
        return state
    op = one_line(refusal[1])
    implies = (
        f"torch has no deterministic kernel for {op}. `--ops hash` shows whether the bits first differ there."
    )
    rows = tuple(
        replace(row, effect="changes", implies=implies) if row.name == DETERMINISTIC.name else row
        for row in state.suspects
    )
    text = f"With {DETERMINISTIC.name}, torch refuses {op}, which has no deterministic kernel. {state.text}"
    return replace(
        state, status="found" if state.status == "none" else state.status, text=text, suspects=rows
    )


def scheduler(context: RecorderContext) -> SearchScheduler:
    return SearchScheduler(SuspectsDriver(context))
