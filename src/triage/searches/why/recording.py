"""`why` in the recorder. The first run's trials are the session's own. Each later experiment is a session."""

from __future__ import annotations

import contextlib
import time
import zipfile
from dataclasses import replace

from triage.analysis.answer.summary import Summary
from triage.devices.vendors import vendor_of
from triage.logs.open_any import read_summary
from triage.model.journal import Found, SearchUpdated, WaitBegan, WaitEnded
from triage.model.next_step import NextStep
from triage.model.plan import Arm
from triage.model.requests import Request
from triage.model.search import SearchState, SearchStatus
from triage.model.serialization import encode
from triage.planning.build import make_plan
from triage.recorder.client import start_session, submit
from triage.recorder.context import NeedsReset, RecorderContext
from triage.report.bundle import MARKDOWN
from triage.report.next_commands import next_commands
from triage.searches.why.allowances import FirstAllowances, later_allowances
from triage.searches.why.planning import budget_of
from triage.searches.why.reading import Experiment, experiments_of
from triage.searches.why.steps import (
    answer_of,
    as_a_run,
    findings_of,
    has_cause,
    has_found,
    headline_of,
    leaks_of,
    next_step,
)
from triage.session import layout
from triage.session.listing import list_sessions
from triage.session.liveness import recorder_alive
from triage.session.model import Session, Trial
from triage.text.errors import UserError
from triage.text.humanize import duration, plural

_FIRST = Experiment("Run it as it is", "run")
# Two trials show whether printed values differ.
_FIRST_TRIALS = 2
# What is left of the budget for a trial to leave and the bundle to be written: a share, and at most this.
_LAST_SHARE, _LAST_SECONDS = 0.2, 15.0
_QUICK_SHARE = 0.05
_NEWS_SECONDS = 2.0


class Why:
    def __init__(self, context: RecorderContext) -> None:
        self._context, self._began = context, time.time()
        self._budget = budget_of(context.plan.settings)
        self._reserve = min(_LAST_SHARE * self._budget, _LAST_SECONDS)
        self._rows = list(experiments_of(context.session.search)) or [_FIRST]
        self._done: list[Summary] = []
        self._may_wedge = (vendor := vendor_of(context.plan)) is not None and vendor.wedges
        self._stops_sent, self._allowances = 0, FirstAllowances(context)

    def update(self) -> None:
        session = self._context.session
        if self._rows[0].is_done:
            return
        self._allowances.update()
        if session.running_trials and self._stops_due > self._stops_sent:
            self._stops_sent += 1
            self._context.requests.add_stop(is_own=True)
        self._record("searching", runs_trials=not self._has_first_result())

    def next_arm(self) -> Arm | None:
        session = self._context.session
        started = sum(trial.valid or trial.end is None for trial in session.trials)
        return None if self._has_first_result() or started >= _FIRST_TRIALS else session.plan.arms[0]

    def prepare(self, arm: Arm) -> bool:
        return False

    def close(self) -> None:
        return

    def go_on(self) -> None:
        """Runs the later experiments. The workers have left by now, and with them the cards' locks."""
        first = as_a_run(read_summary(self._context.folder).session)
        seconds = sum(trial.end.t - trial.start.t for trial in first.session.trials if trial.end)
        self._rows[0] = replace(_FIRST, seconds=seconds)
        self._take_result(0, first, self._has_first_result())
        if leaks := [replace(leak, trials=()) for leak in leaks_of(first)]:
            self._context.journal.write(Found(time.time(), "leaks", tuple(leaks)))
        if self._rows[0].is_done and not any(trial.valid for trial in first.session.trials):
            self._rows[0] = replace(self._rows[0], is_done=False)
            self._record("cannot-run")
            return
        position = 1
        while self._rows[position - 1].is_done and (position < len(self._rows) or self._start_next()):
            self._follow(position)
            position += 1
        is_over = all(row.is_done for row in self._rows) and self._next_step() is None
        self._record(("found" if any(map(has_cause, self._done)) else "none") if is_over else "searching")

    @property
    def _stops_due(self) -> int:
        """One stop at the end of the budget, and a second, which kills, unless that may wedge the card."""
        left = self._began + self._budget - time.time()
        return (left < self._reserve) + (left < self._reserve / 2 and not self._may_wedge)

    def _has_first_result(self) -> bool:
        session = self._context.session
        recent = [trial for trial in session.trials if trial.valid or trial.start.t > self._began]
        is_decided = any(map(self._is_decisive, recent))
        return not session.running_trials and (
            is_decided or sum(trial.valid for trial in recent) >= _FIRST_TRIALS
        )

    def _is_decisive(self, trial: Trial) -> bool:
        """A quick error gets a second trial, which tells a plain bug from one that comes and goes."""
        if trial.end and trial.verdict == "error" and not trial.end.dirty:
            return trial.end.t - trial.start.t > _QUICK_SHARE * self._budget
        return trial.failed or trial.verdict == "setup"

    def _next_step(self) -> tuple[Summary, NextStep] | None:
        return next_step(self._done, {row.question for row in self._rows})

    def _start_next(self) -> bool:
        context, chosen = self._context, self._next_step()
        if chosen is None or self._stops_due or context.session.schedule.stopped:
            return False
        self._require_clean_card(self._done[-1].session)
        source, step = chosen
        row = Experiment(step.purpose, step.command, result="Starting.")
        try:
            (command,) = next_commands(replace(source, next_steps=(step,))) or (None,)
            if command is None:
                raise UserError("Its plan cannot be written as options.")
            settings = {key: value for key, value in command.settings.items() if key != "budget"}
            if step.command == "extract":
                settings["output"] = str(context.folder / layout.REPRO)
            elif source is self._done[0]:
                settings |= later_allowances(source.session)
            plan = replace(
                make_plan(settings),
                name=f"{len(self._rows) + 1}-{step.command}",
                simulated=context.plan.simulated,
            )
            folder = start_session(plan, context.folder / layout.EXPERIMENTS, attended=False)
            # The user may have enough, and stop here.
            so_far = f"{self._rows[-1].result} " if self._rows[-1].has_found else ""
            text = f"{so_far}Experiment {len(self._rows) + 1}: {step.purpose}."
            context.journal.write(WaitBegan(time.time(), "hook", text, None))
            self._rows.append(replace(row, folder=str(folder.relative_to(context.folder))))
        except UserError as error:
            self._rows.append(replace(row, result=f"It could not start: {error}", is_done=True))
        self._record("searching")
        return True

    def _require_clean_card(self, latest: Session) -> None:
        """To resume is to say that the card has been reset."""
        is_new = any(trial.end and trial.end.t > self._began for trial in latest.trials)
        needs_reset = latest.ending is not None and latest.ending.why == "needs-reset"
        may_be_wedged = latest.dirty and latest.environment.devices and self._may_wedge
        if is_new and (needs_reset or may_be_wedged) and not self._context.plan.no_reset:
            self._record("searching")
            raise NeedsReset(
                "The last trial ended dirty, which can leave the card wedged, and `why` runs no "
                "reset but yours. "
                "Reset the card, and give --reset CMD next time."
            )

    def _follow(self, position: int) -> None:
        """Stays with an experiment until its recorder has gone, and passes on every stop."""
        context, row = self._context, self._rows[position]
        if not row.folder:
            return
        folder, began, sent = context.folder / row.folder, time.time(), 0
        if not row.is_done and read_summary(folder).session.state != "recording" and row.seconds:
            submit(folder, Request("resume", is_own=True), attended=False)
        while recorder_alive(folder):
            if sent < max(self._stops_due, context.requests.counts["stop"]):
                sent += 1
                submit(folder, Request("stop", is_own=True), attended=False)
            if not context.requests.wait(lambda: not recorder_alive(folder), _NEWS_SECONDS):
                said = next(
                    (entry.conclusion for entry in list_sessions(folder.parent) if entry.path == folder), ""
                )
                self._rows[position] = replace(row, result=said, seconds=row.seconds + time.time() - began)
                self._record("searching")
        context.journal.write(WaitEnded(time.time(), None))
        summary = read_summary(folder)
        self._rows[position] = replace(row, seconds=row.seconds + time.time() - began)
        ending = summary.session.ending
        self._take_result(position, summary, ending is not None and ending.why in ("finished", "halted"))
        context.journal.write(Found(time.time(), row.folder, tuple(findings_of(summary))))
        # As text, so that a later --redact reaches it too.
        with (
            contextlib.suppress(OSError, StopIteration, zipfile.BadZipFile),
            zipfile.ZipFile(layout.bundle_path(folder)) as bundle,
        ):
            name = next(name for name in bundle.namelist() if name.partition("/")[2] == MARKDOWN)
            (folder.parent / f"{position + 1}-{row.command}.md").write_bytes(bundle.read(name))
        if ending and ending.why == "needs-reset":
            self._require_clean_card(summary.session)

    def _take_result(self, position: int, summary: Summary, is_done: bool) -> None:
        self._done.append(summary)
        has_result = is_done or has_found(summary) or any(trial.valid for trial in summary.session.trials)
        self._rows[position] = replace(
            self._rows[position],
            result=headline_of(summary) if has_result else "It was stopped before it had a result.",
            is_done=is_done,
            has_found=has_found(summary),
        )

    def _record(self, status: SearchStatus, runs_trials: bool = False) -> None:
        sentences = answer_of(self._done)
        cause = sentences[0] if any(map(has_cause, self._done)) else None
        if status == "cannot-run":
            sentences = [self._rows[0].result]
        elif not cause:
            is_running = status == "searching" and not (
                self._stops_due or self._context.session.schedule.stopped
            )
            tried = plural(len(self._rows), "experiment")
            # What passed may still have shown something, such as losses that differ.
            sentences = sentences or [headline_of(first) for first in self._done[:1] if self._rows[0].is_done]
            sentences.insert(0, "No cause is known yet." if is_running else f"No cause was found in {tried}.")
        if status == "searching" and self._stops_due:
            sentences.append(f"Its budget of {duration(self._budget)} ran out.")
        data = {"experiments": encode(self._rows), "cause": cause}
        runs_trials = runs_trials or (
            status == "searching" and not self._rows[0].is_done and not self._has_first_result()
        )
        state = SearchState(
            status, "\n".join(sentences), data=data, runs_trials=runs_trials, is_answered=bool(cause)
        )
        if state != self._context.session.search:
            self._context.journal.write(SearchUpdated(time.time(), state))


def scheduler(context: RecorderContext) -> Why:
    return Why(context)
