"""`extract` in the recorder."""

import time
from dataclasses import replace
from pathlib import Path

from triage.model.journal import SearchUpdated
from triage.model.plan import Arm
from triage.model.search import SearchState
from triage.model.serialization import decode
from triage.recorder.context import RecorderContext
from triage.recorder.scheduler import has_trials_left, is_at_cap
from triage.searches.extract import wording
from triage.searches.extract.delivery import SCRIPT, TEST, WORK, deliver
from triage.searches.extract.extraction import Draft, Extraction, NoScript, Request
from triage.searches.extract.target import Target
from triage.session.layout import REPRO
from triage.session.model import Trial
from triage.text.humanize import plural, size
from triage.text.shell import shell_line


class ExtractScheduler:
    """The `ArmChooser` of an extraction."""

    def __init__(self, context: RecorderContext) -> None:
        assert context.plan.search is not None
        self._context = context
        target = decode(Target, context.plan.search.data)
        self._extraction = Extraction(context.plan, context.location.handle, target)
        self._stages = self._extraction.run()
        self._request: Request | None = None
        self._answer: SearchState | None = None
        self._used: set[int] = set()
        self._basis: object = None
        resumes = (asked.t for asked in context.session.requests if asked.request.action == "resume")
        self._resumed_at = max(resumes, default=0.0)
        # The user may have edited the script since.
        if context.session.search and context.session.search.status == "found":
            self._answer = context.session.search
        else:
            self._advance(None)

    def update(self) -> None:
        session = self._context.session
        basis = (len(session.trials), len(session.running_trials), session.plan.trials)
        if basis == self._basis:
            return
        self._basis = basis
        while trial := self._unused_trial():
            self._used.add(trial.number)
            self._advance(trial)
        if (state := self._state()) != session.search:
            self._context.journal.write(SearchUpdated(time.time(), state))

    def next_arm(self) -> Arm | None:
        self.update()
        session, request = self._context.session, self._request
        if request is None or not has_trials_left(session):
            return None
        running = sum(trial.arm == request.arm.name for trial in session.running_trials)
        return request.arm if running < request.most else None

    def prepare(self, arm: Arm) -> bool:
        return False

    def close(self) -> None:
        self.update()

    def _unused_trial(self) -> Trial | None:
        """Return the first to have ended of the arm that is asked for."""
        if (request := self._request) is None:
            return None
        ended = {
            trial: trial.end.t
            for trial in self._context.session.trials
            if trial.arm == request.arm.name and trial.number not in self._used
            if trial.end and not trial.end.is_cut_short
            # A user who resumes after the program could not start has mended something.
            if trial.valid or request.arm.command or trial.end.t > self._resumed_at
        }
        return min(ended, key=ended.__getitem__, default=None)

    def _advance(self, trial: Trial | None) -> None:
        self._request = None
        try:
            self._request = self._stages.send(trial)
        except StopIteration as stop:
            self._answer = self._described(self._delivered(stop.value))
        except NoScript as no_script:
            self._answer = self._described(no_script.state)

    def _state(self) -> SearchState:
        if self._request is None:
            assert self._answer is not None
            return self._answer
        session, text = self._context.session, self._request.purpose
        if is_at_cap(session) and not session.running_trials:
            text = f"The search stopped at its cap of {plural(len(session.trials), 'trial')}. {text}"
            return self._described(SearchState("capped", text))
        is_proof = self._request.arm.name.startswith("proof")
        return self._described(SearchState("confirming" if is_proof else "searching", text))

    def _described(self, state: SearchState) -> SearchState:
        extraction = self._extraction
        tried = [[draft.arm.name, draft.purpose, draft.failed, draft.trials] for draft in extraction.drafts]
        notes = tuple(dict.fromkeys([*extraction.notes, *state.notes]))
        return replace(state, data={**state.data, "tried": tried}, notes=notes)

    def _delivered(self, proof: Draft) -> SearchState:
        """Only the header is added to the script that was proved."""
        context, target, script = self._context, self._extraction.target, proof.script
        program, rate = script.program, f"{proof.failed} of {plural(proof.trials, 'trial')}"
        header = [*wording.header(target, program, rate, context.plan.arms[0])]
        texts = {SCRIPT: script.text(header), **({TEST: script.test_text(header)} if program.is_ttnn else {})}
        folder, draft = context.folder / REPRO, context.folder / WORK / proof.arm.name
        deliver(texts, draft, folder)
        notes = [*wording.needs(program)]
        if target.output:
            try:
                deliver(texts, draft, Path(target.output))
                folder = Path(target.output)
            except OSError as error:
                notes.append(f"Cannot write to {target.output}: {error.strerror}. The script is in {folder}.")
        if program.is_ttnn:
            notes.append(
                f"{TEST} is the same as a test for tt-metal's `device` fixture. It has not been run."
            )
        data = sum(path.stat().st_size for path in draft.glob("*.pt"))
        lines = plural(texts[SCRIPT].count("\n"), "line")
        needs = f"{size(data)} of data" if data else "no data"
        return SearchState(
            "found",
            f"{SCRIPT} ({lines}, {needs}) fails in the same way in {rate}: "
            f"{wording.what_fails(target, program)}.",
            data={"path": str(folder / SCRIPT), "script": texts[SCRIPT], "files": [*script.body.files]},
            arm=proof.arm.name,
            command=shell_line([program.python, str(folder / SCRIPT)], {}),
            notes=tuple(notes),
        )


def scheduler(context: RecorderContext) -> ExtractScheduler:
    return ExtractScheduler(context)
