"""Sessions side by side: from other hosts, commits or days."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from triage.analysis.answer.summary import Summary
from triage.analysis.failures.same_failure import failures_of
from triage.analysis.trial.code_versions import code_versions, files_of, variables_read
from triage.analysis.trial.digests import named_hashes
from triage.analysis.trial.results import cell_text, tables_of
from triage.analysis.trial.stats import stats_of
from triage.model.finding import Finding
from triage.text.humanize import listed, milliseconds
from triage.text.sanitize import one_line

_MOST_HASHES_SHOWN = 3
_MOST_RESULT_ROWS = 200
# They differ between any two sessions.
_PASSING_FACTS = ("host.load", "host.uptime", "host.free disk")

Cells = Iterator[tuple[str, str]]


@dataclass(frozen=True)
class DiffRow:
    label: str
    # One for each session; None where it has no such thing.
    cells: tuple[str | None, ...]

    @property
    def differs(self) -> bool:
        return len(set(self.cells)) > 1


@dataclass(frozen=True)
class DiffSection:
    key: str
    title: str
    rows: tuple[DiffRow, ...]
    # What to say when there are no rows.
    empty: str


@dataclass(frozen=True)
class Comparison:
    summaries: tuple[Summary, ...]
    # Why the sessions are not comparable; empty when they are.
    problems: tuple[str, ...]
    sections: tuple[DiffSection, ...]
    # Of the first session's op logs with another's, and what to call the two trials.
    ops: Finding | None = None

    @property
    def letters(self) -> tuple[str, ...]:
        """The short name of each session's column."""
        return tuple(_letter(position) for position in range(len(self.summaries)))


def compare(summaries: Sequence[Summary]) -> Comparison:
    def rows(cells_of: Callable[[Summary], Cells]) -> tuple[DiffRow, ...]:
        columns = [dict(cells_of(summary)) for summary in summaries]
        labels = dict.fromkeys(label for column in columns for label in column)
        return tuple(
            DiffRow(one_line(label), tuple(column.get(label) for column in columns)) for label in labels
        )

    environment = tuple(row for row in rows(_environment) if row.differs)
    sections = (
        DiffSection("rates", "Failed trials (95% interval)", rows(_rates), "No arms."),
        DiffSection("failures", "How they failed", rows(_failures), "No failure."),
        DiffSection("latency", "Latency, ms, warm-up left out", rows(_latency), "No timed iterations."),
        DiffSection("hashes", "Hashes", rows(_hashes), "No hashes were reported."),
        DiffSection(
            "results", "Results, from each arm's latest trial", rows(_results), "No results were reported."
        ),
        DiffSection("environment", "Environment, where it differs", environment, "No recorded fact differs."),
    )
    return Comparison(tuple(summaries), tuple(_problems(summaries)), sections)


def _letter(position: int) -> str:
    return chr(ord("A") + position) if position < 26 else str(position + 1)


def _rates(summary: Summary) -> Cells:
    for arm in summary.arms:
        rate = arm.tally.rate
        text = f"{rate.failed} of {rate.valid} ({rate.interval_text})"
        yield arm.name, text if rate.valid else "no valid trial"


def _failures(summary: Summary) -> Cells:
    for arm in summary.arms:
        if failures := failures_of(summary.session, arm.name):
            yield arm.name, listed(sorted(map(str, failures)), 3)


def _latency(summary: Summary) -> Cells:
    for arm in summary.arms:
        for each in arm.latency:
            label = ", ".join(filter(None, [arm.name, each.series]))
            yield label, f"p50 {milliseconds(each.p50)}  p99 {milliseconds(each.p99)}  n={each.trials}"


def _hashes(summary: Summary) -> Cells:
    for arm in summary.arms:
        values: dict[str, Counter[str]] = defaultdict(Counter)
        for trial in arm.tally.trials:
            for name, found in named_hashes(stats_of(trial)).items():
                values[name].update(found)
        for name, counts in values.items():
            yield f"{arm.name}: {name}", one_line(listed(sorted(counts), _MOST_HASHES_SHOWN), 250)


def _results(summary: Summary) -> Cells:
    for arm in summary.arms:
        latest = next(
            (found for trial in arm.tally.trials[::-1] if (found := tables_of(stats_of(trial)))), ()
        )
        seen: Counter[str] = Counter()
        for table in latest:
            for row in table.rows[:_MOST_RESULT_ROWS]:
                first, *rest = [f"{key} {cell_text(row[key])}" for key in table.columns if key in row] or [""]
                label = f"{arm.name}: {table.name}, {first}" if rest else f"{arm.name}: {table.name}"
                seen[label] += 1
                repeat = f" ({seen[label]})" if seen[label] > 1 else ""
                yield label + repeat, one_line(", ".join(rest) or first, 600)


def _environment(summary: Summary) -> Cells:
    session = summary.session
    commits = sorted({each.commit[:12] for each in code_versions(session) if each.commit})
    sections: dict[str, Mapping[str, str | None]] = {
        **session.environment.sections(),
        "triage": {"version": session.header.triage},
        "plan": {"stall": f"{session.plan.stall:g} s", "grace": f"{session.plan.grace_seconds:g} s"},
        "file": {file.path.rpartition("/")[2]: file.sha256[:16] for file in files_of(session)},
        "read": {
            name: value or "withheld"
            for name, value in variables_read(session, session.trials).items()
            if name not in session.environment.variables
        },
        "trials": {"commit": listed(commits, 3)} if commits else {},
    }
    for section, facts in sections.items():
        for key, value in facts.items():
            if f"{section}.{key}" not in _PASSING_FACTS:
                yield f"{section}.{key}", "unknown" if value is None else one_line(value)


def _problems(summaries: Sequence[Summary]) -> Iterator[str]:
    first = summaries[0].session
    for position, summary in enumerate(summaries):
        session, letter = summary.session, _letter(position)
        if not any(arm.tally.outcomes for arm in summary.arms) and session.kind != "file":
            yield f"{letter} has no valid trial."
        if session.plan.simulated != first.plan.simulated:
            simulated, real = (letter, "A") if session.plan.simulated else ("A", letter)
            yield f"{simulated} is simulated, and {real} is not."
        if not {arm.name for arm in first.plan.arms} & {arm.name for arm in session.plan.arms}:
            yield f"A and {letter} have no arm in common."
        if "file" in (first.kind, session.kind):
            continue
        if _command(summaries[0]) != _command(summary):
            yield one_line(f"A ran `{_command(summaries[0])}`, but {letter} ran `{_command(summary)}`.", 600)
        ours, theirs = _inputs(summaries[0]), _inputs(summary)
        if changed := [name for name in ours if theirs.get(name, ours[name]) != ours[name]]:
            yield one_line(f"A and {letter} were given different inputs: {listed(changed)}.", 600)


def _command(summary: Summary) -> str:
    """With paths cut to their last part, since they differ from host to host."""
    plan = summary.session.plan
    program, *words = [word.replace("{script}", plan.script or "") for word in plan.command] or [""]
    program = "python" if "python" in program.rpartition("/")[2] else program
    return " ".join(word.rpartition("/")[2] for word in (program, *words))


def _inputs(summary: Summary) -> dict[str, str]:
    data = (file for file in summary.session.inputs if file.role in ("argument", "attachment"))
    return {file.path.rpartition("/")[2]: file.sha256 for file in data}
