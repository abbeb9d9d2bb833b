"""Chooses the next experiment of a `why` from the next steps of those before it, and sums them up."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from triage.analysis.answer.memory import MEMORY_GROWS
from triage.analysis.answer.next_steps import every_next_step
from triage.analysis.answer.observations import observe
from triage.analysis.answer.search import TOPIC
from triage.analysis.answer.summary import Summary, summarise
from triage.model.finding import DETAIL, Finding
from triage.model.next_step import NextStep
from triage.session.model import Session
from triage.text.humanize import capitalised

# What these find adds to a cause, and is none by itself.
_ADDITIONS = ("suspects", "extract", "shrink")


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
    return summary.exit_status == 1 or bool(leaks_of(summary))


def next_step(done: Sequence[Summary], asked: set[str]) -> tuple[Summary, NextStep] | None:
    """Goes on from the latest that found something, or else from the earliest with a step left."""
    found = [summary for summary in done if has_found(summary)]
    if any(_kind(summary) == "extract" for summary in found):
        return None
    # Once the tests that fail are known, their suite has no more to tell.
    found = [one for one in found if _kind(one) == "shrink" or _test_count(one) == 1] or found
    # The line that brings a failure about says more than any switch could.
    needless = ("resume", *(["suspects"] if any(_kind(summary) == "provoke" for summary in found) else []))
    steps = [
        (summary, step)
        for summary in (reversed(found) if found else done)
        for step in every_next_step(observe(summary.session), summary.conclusion)
        if step.is_safe_unasked
        and step.command not in needless
        and step.purpose not in asked
        and not any(_has_taken(step, summary) for summary in done)
        # More trials of a failure that has been seen would only measure its rate.
        and not (found and step.command == "run" and not step.words and "ops" not in step.changes)
    ]
    return min(steps, key=lambda pair: not found and bool(pair[1].changes.get("until-fail")), default=None)


def _has_taken(step: NextStep, summary: Summary) -> bool:
    """Two results may offer one experiment, each in its own words."""
    settings = summary.session.header.plan.settings
    is_alike = all(settings.get(key) == value for key, value in step.changes.items())
    return step.command == _kind(summary) and not step.words and is_alike


def has_cause(summary: Summary) -> bool:
    """A failure with no line, op or words of its own is a symptom, as is a run that slows down."""
    if summary.session.plan.search:
        return has_found(summary)
    is_named = any(
        finding.file or finding.op or finding.rank or finding.kind == MEMORY_GROWS
        for finding in summary.findings
    )
    has_words = any(
        group.failure.type or group.failure.said or (group.evidence and group.evidence.stacks)
        for group in summary.failures
    )
    return has_found(summary) and (is_named or has_words)


def answer_of(done: Sequence[Summary]) -> list[str]:
    """Returns the sentences on what was found, the most precise first."""
    found = [summary for summary in done if has_found(summary)]
    causes = [summary for summary in found if _kind(summary) not in _ADDITIONS]
    # These say how to bring the failure about, which no other run repeats.
    leading = [summary for summary in found if _kind(summary) in ("provoke", "shrink")]
    sentences = map(headline_of, (*leading, *causes[-1:], *(one for one in found if one not in causes)))
    leaks = (f"{capitalised(finding.text)}." for first in done[:1] for finding in leaks_of(first))
    return list(dict.fromkeys([*sentences, *leaks]))


def headline_of(summary: Summary) -> str:
    """The `why` itself says once that it is simulated."""
    return summary.conclusion.headline.removeprefix("Simulated: ")


def leaks_of(summary: Summary) -> list[Finding]:
    return [finding for finding in summary.findings if finding.kind == MEMORY_GROWS]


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


def _test_count(summary: Summary) -> int:
    return max((len(trial.tests) for trial in summary.session.trials), default=0)


def _kind(summary: Summary) -> str:
    return search.kind if (search := summary.session.plan.search) else "run"
