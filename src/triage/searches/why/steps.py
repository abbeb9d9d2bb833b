"""Chooses the next experiment of a `why` from the next steps of those before it, and sums them up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from triage.analysis.answer.memory import MEMORY_GROWS
from triage.analysis.answer.next_steps import every_next_step
from triage.analysis.answer.observations import observe
from triage.analysis.answer.search import TOPIC
from triage.analysis.answer.summary import Summary, summarise
from triage.analysis.trial.stats import stats_of
from triage.model.finding import DETAIL, Finding
from triage.model.next_step import NextStep
from triage.session.model import Session

# What these find adds to a cause, and is none by itself.
_ADDITIONS = ("suspects", "extract")
# The allowances of later experiments: so many times the longest that was seen, and at least so long.
_ITERATIONS, _STARTUPS, _SHORTEST_STALL, _SHORTEST_STARTUP = 20, 5, 3.0, 5.0


def as_a_run(session: Session) -> Summary:
    """Sums up the session's own trials as `triage run` would."""
    plan, written = (
        replace(session.plan, search=None, trials=max(len(session.trials), 1)),
        session.header.plan,
    )
    header = replace(session.header, plan=replace(written, search=None, trials=plan.trials))
    schedule = replace(session.schedule, plan=plan)
    return summarise(
        replace(
            session, header=header, schedule=schedule, search=None, findings={}, state="ended", ending=None
        )
    )


def has_found(summary: Summary) -> bool:
    """Tells whether it has shown a failure or a leak, or its search has an answer."""
    state = summary.session.search
    if summary.session.plan.search:
        return state is not None and (state.status == "found" or any(row.matters for row in state.suspects))
    return summary.exit_status == 1 or any(finding.kind == MEMORY_GROWS for finding in summary.findings)


def next_step(done: Sequence[Summary], asked: set[str]) -> tuple[Summary, NextStep] | None:
    """Goes on from the latest that found something, or else from the earliest with a step left."""
    found = [summary for summary in done if has_found(summary)]
    if any(_kind(summary) == "extract" for summary in found):
        return None
    # The line that brings a failure about says more than any switch could.
    needless = ("resume", *(["suspects"] if any(_kind(summary) == "provoke" for summary in found) else []))
    steps = [
        (summary, step)
        for summary in (reversed(found) if found else done)
        for step in every_next_step(observe(summary.session), summary.conclusion)
        if step.is_safe_unasked
        and step.command not in needless
        and step.purpose not in asked
        # More trials of a failure that has been seen would only measure its rate.
        and not (found and step.command == "run" and not step.words and "ops" not in step.changes)
    ]
    return min(steps, key=lambda pair: not found and bool(pair[1].changes.get("until-fail")), default=None)


def fitting_allowances(first: Session) -> dict[str, Any]:
    """Returns a stall and a startup for later experiments, unless the user gave them."""
    ended = [(trial, trial.end.t - trial.start.t) for trial in first.trials if trial.end and trial.valid]
    lengths = [
        trial.open_stall.flagged.since - trial.start.t if trial.open_stall else whole
        for trial, whole in ended
    ]
    if not ended or "stall" in first.header.plan.settings:
        return {}
    longest = [
        latency.max / 1000
        if (latency := stats_of(trial).latency)
        else length / max(stats_of(trial).iterations, 1)
        for (trial, _), length in zip(ended, lengths, strict=True)
    ]
    # With no time for each iteration, one of them may have taken most of the run.
    stall = max(_ITERATIONS * max(longest), 2 * max(lengths), _SHORTEST_STALL)
    allowances = {
        "stall": min(stall, first.plan.stall),
        "startup": max(_STARTUPS * max(lengths), _SHORTEST_STARTUP),
    }
    return {
        key: round(seconds) for key, seconds in allowances.items() if key not in first.header.plan.settings
    }


def answer_of(done: Sequence[Summary]) -> list[str]:
    """Returns the sentences of the answer, the cause first, or none if nothing was found."""
    found = [summary for summary in done if has_found(summary)]
    causes = [summary for summary in found if _kind(summary) not in _ADDITIONS]
    # A provocation says how to bring the failure about, which no later run repeats.
    leading = [summary for summary in causes[:-1] if _kind(summary) == "provoke"] + causes[-1:]
    return [
        summary.conclusion.headline.removeprefix("Simulated: ")
        for summary in (*leading, *(one for one in found if one not in causes))
    ]


def findings_of(summary: Summary) -> Iterator[Finding]:
    """Yields what an experiment has found, without the numbers of trials, which are another session's."""
    for finding in summary.findings if has_found(summary) else ():
        if finding.priority > DETAIL:
            topic = {TOPIC: "Repro" if finding.kind == "extract" else finding.kind.capitalize()}
            # One with no topic is a sentence that the experiment's answer has already.
            priority = finding.priority if finding.topic else DETAIL
            yield replace(
                finding,
                trials=(),
                pair=None,
                priority=priority,
                topic=topic.get(finding.topic, finding.topic),
            )


def _kind(summary: Summary) -> str:
    return search.kind if (search := summary.session.plan.search) else "run"
