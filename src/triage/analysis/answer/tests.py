"""What a session's tests add up to: one finding with their table, and the step that runs one of them."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from triage.analysis.cards.names import card_labels
from triage.model.blocks import Block, Folded, Paragraph, Table, table
from triage.model.failure import TestResult
from triage.model.finding import DETAIL, SYMPTOM, Finding
from triage.model.journal import TestsRan
from triage.model.next_step import NextStep
from triage.session.model import Session, Trial
from triage.text.humanize import duration, listed, plural
from triage.text.sanitize import one_line

TESTS = "tests"
_MOST_NAMED, _MOST_ROWS = 4, 2000
_PYTEST = re.compile(r"(?:^|/)py\.?test$")

# A test's results, by its id, its arm and its card.
_Rows = dict[tuple[str, str, int], list[TestResult]]


def tests_finding(session: Session, named: str | None) -> Finding | None:
    """Return the table of tests. Its sentence has the failures but `named`, which the answer has already."""
    rows: _Rows = defaultdict(list)
    for trial in session.trials:
        for result in trial.tests:
            rows[result.id, trial.arm, trial.card].append(result)
    if not rows or session.plan.search:
        return None
    failed = {result.id: result for results in rows.values() for result in results if result.has_failed}
    # A script may run a failed test again, or expect it to fail, so its exit status decides.
    is_failure = bool(failed) and any(trial.failed for trial in session.trials)
    blocks = tuple(_blocks(session, rows))
    if not (others := [result for result in failed.values() if result.id != named]):
        text = f"{len(failed) or 'none'} of {plural(len({name for name, _, _ in rows}), 'test')} failed"
        return Finding(TESTS, text, DETAIL, is_failure, topic="Tests", blocks=blocks)
    causes = (
        f"{result.id.split('::', 1)[-1]} ({one_line(result.said, 90) or result.outcome})" for result in others
    )
    text = f"{plural(len(others), 'other test' if named else 'test')} failed: {listed(causes, _MOST_NAMED)}"
    return Finding(TESTS, text, SYMPTOM, is_failure, topic="Tests", blocks=blocks)


def only_that_test(session: Session, trial: Trial) -> NextStep | None:
    """Return the step that runs the test in which a trial failed, if that is not all that it ran."""
    end, run = trial.end, trial.test_run
    if not (end and end.test and run) or (
        len(trial.tests) + end.tests_left < 2 and not trial.start.continues
    ):
        return None
    words = only_these_tests(session.plan.command, run, [end.test])
    return NextStep("Run only that test", "run", words=words) if words else None


def follows_other_tests(trial: Trial) -> bool:
    """Tell whether the test in which a trial failed was not the first that it ran."""
    return bool(trial.end and trial.end.test and trial.tests and trial.tests[0].id != trial.end.test)


def only_these_tests(words: Sequence[str], run: TestsRan, ids: Sequence[str]) -> tuple[str, ...] | None:
    """Return the command that runs these tests in this order, if it can be told where they go."""
    tests = [
        os.path.relpath(os.path.join("/", run.root, file), os.path.join("/", run.cwd)) + mark + name
        for file, mark, name in (test.partition("::") for test in ids)
    ]
    is_parallel = len(tests) > 1 and any(re.match(r"-n(?:\d*|auto)$|--numprocesses", word) for word in words)
    return _with_only(words, ["-n0"] * is_parallel + tests, run.paths)


def _with_only(words: Sequence[str], tests: Sequence[str], paths: Sequence[str]) -> tuple[str, ...] | None:
    """Put the tests in the place of pytest's paths, also in the plain line of a `sh -c`."""
    start = next((at + 1 for at, word in enumerate(words) if _PYTEST.search(word)), None)
    if start is None and len(words) > 1 and re.fullmatch(r"-\w*c", words[-2]):
        line = re.fullmatch(r"((?:(?!pytest).)*\bpytest)((?: +[\w./:=,-]+)*) *", words[-1])
        rest = line and _with_only(["pytest", *line[2].split()], tests, paths)
        return (*words[:-1], f"{line[1]} {shlex.join(rest[1:])}") if line and rest else None
    # A wrapper that starts pytest itself shows that it passes paths on only if it was given some.
    if start is None and not set(paths) & set(words[1:]):
        return None
    return (*words[: start or 1], *(word for word in words[start or 1 :] if word not in paths), *tests)


def _blocks(session: Session, rows: _Rows) -> Iterator[Block]:
    failed = {key: results for key, results in rows.items() if any(result.has_failed for result in results)}
    measured = {key: results for key, results in rows.items() if results[-1].pcc is not None}
    counts = Counter(result.outcome for results in rows.values() for result in results)
    continued = {trial.start.continues for trial in session.trials}
    unrun = (trial.end.tests_left for trial in session.trials if trial.end and trial.number not in continued)
    parts = [f"{count} {outcome}" for outcome, count in counts.items()]
    parts += [f"{left} not run"] if (left := sum(unrun)) else []
    yield Paragraph(f"Runs of a test: {', '.join(parts)}.")
    telling = rows if len(rows) <= 12 else failed | measured
    yield _table(session, failed | telling)
    if len(telling) < len(rows):
        yield Folded("Every test", [_table(session, rows)])


def _table(session: Session, rows: _Rows) -> Table:
    cards = card_labels(session) if session.plan.spreads_over_cards else {}
    shown = list(rows.items())[:_MOST_ROWS]
    # One file's name in every row would leave a narrow pane no room for the messages.
    is_one_file = len({name.partition("::")[0] for name, _, _ in rows}) == 1
    cells = [
        (
            name.split("::", 1)[-1] if is_one_file else name,
            session.plan.label(arm) if len(session.plan.arms) > 1 else None,
            cards.get(card),
            *_result_cells(results),
        )
        for (name, arm, card), results in shown
    ]
    failing = [at for at, (_, results) in enumerate(shown) if any(result.has_failed for result in results)]
    columns = ("Test", "Arm", "Card", "Outcome", "PCC", "Took", "At", "Message")
    return table(columns, cells, failing, optional=("Took", "At"))


def _result_cells(results: Sequence[TestResult]) -> tuple[str | None, ...]:
    counts = Counter(result.outcome for result in results)
    outcome = ", ".join(f"{count} {word}" if len(results) > 1 else word for word, count in counts.items())
    pccs = sorted(result.pcc for result in results if result.pcc is not None)
    pcc = " to ".join(dict.fromkeys(f"{value:.8g}" for value in (*pccs[:1], *pccs[-1:])))
    example = min(results, key=lambda result: not result.has_failed)
    took = None if example.seconds is None else duration(example.seconds)
    return outcome, pcc, took, example.frame.location if example.frame else None, example.said
