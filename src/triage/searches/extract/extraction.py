"""The stages of an extraction: find the op, capture it, reduce the script, and prove it.

It is one generator, which asks for each trial and is sent it once it has ended. Given the same trials again,
it goes the same way, which is how a new recorder takes over.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from triage.agent._triage_agent.way_table import PROVOKE_VARIABLE
from triage.analysis.failures.same_failure import failure_of
from triage.analysis.stats.proportions import clean_trials_needed
from triage.model.command import OPS_VARIABLE
from triage.model.plan import Arm, Plan
from triage.model.search import SearchState, SearchStatus
from triage.model.serialization import decode, encode
from triage.searches.extract import wording
from triage.searches.extract.delivery import SCRIPT, WORK, write_draft
from triage.searches.extract.program import Program
from triage.searches.extract.public_calls import with_checked_call
from triage.searches.extract.reducing import Reducer, Result, Trials
from triage.searches.extract.script import Script
from triage.searches.extract.target import STOPS, Target, exact_words, strength, with_op
from triage.session.layout import OPS, trial_member
from triage.session.model import Trial
from triage.text.humanize import listed, plural
from triage.text.sanitize import one_line

_COMPILED = "torch.compile region"
_NO_COMPILE = {"TORCHDYNAMO_DISABLE": "1", "TORCH_COMPILE_DISABLE": "1"}
_PROOFS, _PROOFS_OF_A_HANG = 10, 5
_MOST_TRIALS, _MOST_CAPTURES = 150, 3
_STARTS_PYTHON = re.compile(
    r"\{python\}|python[\d.]*|pytest|torchrun|accelerate|deepspeed|mpirun|mpiexec|srun|tt-run"
)


@dataclass(frozen=True)
class Request:
    arm: Arm
    # A sentence that says what the trial is for.
    purpose: str
    # How many of its trials may run at once.
    most: int = 1


@dataclass
class Draft:
    script: Script
    arm: Arm
    purpose: str
    failed: int = 0
    trials: int = 0


class NoScript(Exception):
    def __init__(self, text: str, status: SearchStatus = "none") -> None:
        self.state = SearchState(status, one_line(text, 780))


class Extraction:
    def __init__(self, plan: Plan, folder: Path, target: Target) -> None:
        self._plan, self._folder, self._original = plan, folder, plan.arms[0]
        self.target = target
        self.drafts: list[Draft] = []
        self.notes: list[str] = []
        self._data = folder
        # Of the earlier ops, which matter only if the script never fails.
        self._unwritten: list[str] = []

    def run(self) -> Trials[Draft]:
        """Return the draft that was proved, or raise NoScript."""
        if self.target.op is None:
            yield from self._find_op()
        if self.target.op and self.target.op.op == _COMPILED:
            yield from self._leave_compile()
        programs = yield from self._capture()
        reducer = Reducer(self.target.symptom or "", self.target.rate, self._run_script)
        yield from reducer.reduce(programs)
        if reducer.best is None or reducer.full_size is None:
            self.notes += self._unwritten
            raise NoScript(
                wording.never_alone(self.target, programs, sum(draft.trials for draft in self.drafts))
            )
        proof = yield from self._prove(
            reducer.best, reducer.rate, may_give_up=reducer.best != reducer.full_size
        )
        proof = proof or (yield from self._prove(reducer.full_size, reducer.rate, may_give_up=False))
        if not (proof and proof.failed):
            raise NoScript(
                "A script failed in the same way at first, but in none of the trials that were to prove it."
            )
        return proof

    def _find_op(self) -> Trials[None]:
        failure = self.target.failure
        is_stop = failure is not None and failure.verdict in STOPS
        # Bits take two trials to compare.
        most = min(max(clean_trials_needed(min(self.target.rate, 0.9)), 2) + (not is_stop), _MOST_TRIALS)
        is_golden = self._original.env.get(OPS_VARIABLE) == "golden"
        for done in range(1 if is_golden else most):
            trial = yield from self._run_original(
                self._original, "Running the program, to find the op.", most - done
            )
            now = failure_of(trial)
            if failure and is_stop and not (now and failure.is_same(now)):
                continue
            if found := with_op(self.target, self._folder, trial):
                self.target = found
                return
            if is_golden:
                raise NoScript(wording.ALL_ACCURATE)
            if reason := wording.why_no_op(trial):
                raise NoScript(reason)
        raise NoScript(wording.not_seen(self.target, most, self._original.name != self._plan.arms[0].name))

    def _leave_compile(self) -> Trials[None]:
        """Without torch.compile, the same fault may have other words."""
        self.target = replace(self.target, failure=None, op=None)
        self._original = self._changed(self._original, "no-compile", _NO_COMPILE)
        self.notes.append("The failure was in a compiled region, so the program ran with torch.compile off.")
        yield from self._find_op()

    def _capture(self) -> Trials[list[Program]]:
        """A stop may depend on data that differs between runs, so a run that stops is preferred."""
        target, name = self.target, f"{WORK}/target.json"
        assert target.op
        (self._folder / WORK).mkdir(exist_ok=True)
        (self._folder / name).write_text(json.dumps({"op": encode(target.op), "symptom": target.symptom}))
        programs: list[Program] = []
        for attempt in range(1, _MOST_CAPTURES + 1):
            # Of an arm's passing trials, only the first is sure to keep its files.
            arm = self._changed(self._original, f"capture-{attempt}", {OPS_VARIABLE: f"capture=../../{name}"})
            trial = yield from self._run_original(arm, f"Saving the inputs of {target.op.phrase}.")
            if found := self._programs_of(trial):
                programs, self._data = found, self._folder / trial_member(trial.number) / OPS / "capture"
                if trial.failed or target.symptom not in ("error", "crash"):
                    break
        if not programs:
            notes = " ".join(trial.ops.notes if trial.ops else ())
            raise NoScript(f"{plural(_MOST_CAPTURES, 'more run')} did not save {target.op.phrase}. {notes}")
        return [*self._writable(programs)]

    def _programs_of(self, trial: Trial) -> list[Program]:
        """Return what was saved, with the likeliest first."""
        folder = self._folder / trial_member(trial.number) / OPS / "capture"
        by_name = {
            name: [
                decode(Program, json.loads(path.read_bytes()))
                for path in sorted(folder.glob(f"*.{name}.json"))
            ]
            for name in ("wanted", "latest")
        }
        wanted, latest = (
            sorted(found, key=lambda program: -program.number)[:1] for found in by_name.values()
        )
        is_later = wanted and latest and latest[0].number > wanted[0].number
        if is_later and (trial.failed or self.target.symptom == "nan"):
            return latest + wanted
        return [program for program in wanted or latest if program.steps]

    def _writable(self, programs: list[Program]) -> Iterator[Program]:
        for program in programs:
            last = program.steps[-1]
            if last.missing:
                raise NoScript(
                    f"No script can call {last.op.phrase}: {listed(last.missing)} cannot be written out."
                )
            if self.target.symptom == "nan" and any(
                given.has_nan and not given.is_written for given in last.inputs
            ):
                raise NoScript(
                    f"The nan was already in an input of {last.op.phrase}, and no logged op made it."
                )
            self.notes += wording.omissions(program)
            self._unwritten += wording.unwritten(program.steps)
            program = program.with_steps([step for step in program.steps if not step.missing])
            yield with_checked_call(program) if self.target.symptom == "error" else program

    def _run_original(self, arm: Arm, purpose: str, most: int = 1) -> Trials[Trial]:
        trial: Trial = yield Request(arm, purpose, most)
        if trial.end and trial.verdict == "setup":
            raise NoScript(f"The program cannot run: {trial.end.reason}", "cannot-run")
        return trial

    def _run_script(self, program: Program, purpose: str) -> Trials[Result]:
        draft = next((draft for draft in self.drafts if draft.script.program == program), None)
        draft = draft or self._new_draft(program, f"script-{len(self.drafts) + 1}", purpose)
        trial = yield from self._run_draft(draft, f"Trying a script: {purpose}.")
        return Result(strength(self.target, trial), exact_words(trial))

    def _prove(self, program: Program, rate: float, may_give_up: bool) -> Trials[Draft | None]:
        """Count only fresh trials, since those that chose the program have favoured it."""
        draft = self._new_draft(program, f"proof-{len(self.drafts) + 1}", "the proof")
        least = _PROOFS_OF_A_HANG if self.target.symptom == "hang" else _PROOFS
        while draft.trials < (least if draft.failed else max(least, clean_trials_needed(rate))):
            so_far = f": it has failed in {draft.failed} of {draft.trials} so far" if draft.trials else ""
            purpose = f"Proving the script, in {least} fresh processes{so_far}."
            yield from self._run_draft(draft, purpose, max(least - draft.trials, 1))
            if may_give_up and draft.trials - draft.failed > least * (1 - 0.9 * rate) + 1e-9:
                return None
        return draft

    def _run_draft(self, draft: Draft, purpose: str, most: int = 1) -> Trials[Trial]:
        trial: Trial = yield Request(draft.arm, purpose, most)
        draft.trials += 1
        draft.failed += bool(strength(self.target, trial))
        if (
            len(self.drafts) == 1
            and trial.end
            and trial.verdict not in ("pass", self.target.symptom, "mismatch")
        ):
            self.notes.append(f"The first script ended as {trial.verdict}: {one_line(trial.end.reason, 300)}")
        return trial

    def _new_draft(self, program: Program, name: str, purpose: str) -> Draft:
        plan = self._plan
        # triage must be the first to call it a hang, so that it takes the evidence and resets the card.
        patience = int(2 * (max(plan.allowance("startup"), plan.stall) + plan.grace_seconds)) + 20
        script = Script(program, self.target.symptom or "", patience, self.target.tolerance)
        write_draft(script, self._folder / WORK / name, self._data)
        command = (*_wrapper(plan.command), program.python, f"{{trial_dir}}/../../{WORK}/{name}/{SCRIPT}")
        arm = replace(
            self._changed(plan.arms[0], name, {OPS_VARIABLE: None, PROVOKE_VARIABLE: None}), command=command
        )
        self.drafts.append(Draft(script, arm, purpose))
        return self.drafts[-1]

    def _changed(self, arm: Arm, name: str, variables: Mapping[str, str | None]) -> Arm:
        return replace(
            arm, name=name, env={**arm.env, **variables}, fixed=tuple(sorted({*arm.fixed, *variables}))
        )


def _wrapper(command: tuple[str, ...]) -> tuple[str, ...]:
    """Return the words before the Python or its launcher, which may take a lock or set up the environment."""
    starts = (at for at, word in enumerate(command) if _STARTS_PYTHON.fullmatch(os.path.basename(word)))
    return command[: next(starts, 0)]
