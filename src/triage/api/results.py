"""What `run` and `load` return. These types are a promise to users' programs: add fields, and change none."""

import html
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from triage.analysis.answer.summary import Summary
from triage.logs.open_any import open_reader
from triage.report.markdown import markdown
from triage.report.page.layout import page
from triage.report.report_data import Privacy, ReportData, gather
from triage.report.summary_json import summary_json
from triage.report.templates import full_report
from triage.session import model

T = TypeVar("T", "Conclusion", "Op", "Search", "NextStep", "Arm", "Trial")


@dataclass(frozen=True)
class Conclusion:
    text: str
    kind: str
    p: float | None
    # The arm that fails more, once that is shown.
    worse: str | None


@dataclass(frozen=True)
class Op:
    op: str
    file: str | None
    line: int | None
    module: str | None
    backward: bool
    shape: list[int] | None
    dtype: str | None
    text: str


@dataclass(frozen=True)
class Search:
    kind: str
    # The values by name for shrink, a commit for bisect, and names for suspects. None without an answer.
    found: Mapping[str, str] | str | list[str] | None
    confidence: float | None
    command: str | None


@dataclass(frozen=True)
class NextStep:
    purpose: str
    # For a shell.
    command: str


@dataclass(frozen=True)
class Arm:
    name: str
    factors: Mapping[str, str]
    valid: int
    failed: int
    digests: str


@dataclass(frozen=True, eq=False)
class Series:
    """The iterations of one case on one rank. An iteration that was not timed has a latency of nan."""

    case: str | None
    rank: str | None
    iterations: NDArray[np.int64] = field(repr=False)
    latencies_ms: NDArray[np.float64] = field(repr=False)


@dataclass(frozen=True, eq=False)
class Trial:
    number: int
    arm: str
    # None while it runs.
    verdict: str | None
    reason: str | None
    iterations: int
    exit_code: int | None = field(repr=False)
    signal: str | None = field(repr=False)
    host: str | None = field(repr=False)
    device: str | None = field(repr=False)
    test: str | None = field(repr=False)
    commit: str | None = field(repr=False)
    op_in_flight: Op | None = field(repr=False)
    series: tuple[Series, ...] = field(repr=False)

    @property
    def latencies_ms(self) -> NDArray[np.float64]:
        """Of one series after the other."""
        return np.concatenate([np.empty(0), *(each.latencies_ms for each in self.series)])


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A session as it stood when it was read. A notebook shows it as its report."""

    conclusion: Conclusion
    # What the command would have exited with.
    exit_status: int
    # The session's folder, or the bundle or log that was loaded.
    path: Path
    bundle: Path | None
    arms: tuple[Arm, ...]
    trials: tuple[Trial, ...]
    first_difference: Op | None
    first_nan: Op | None
    search: Search | None
    next_steps: tuple[NextStep, ...]
    notes: tuple[str, ...]
    # The whole summary JSON, not redacted.
    summary: Mapping[str, Any]
    _maps: tuple[str, ...] = ()
    _pattern: str | None = None

    def markdown(self, redact: bool = True) -> str:
        """The report, as `triage report` prints it. It reads `path` again."""
        return markdown(full_report(self._report(redact)))

    def html(self, redact: bool = True) -> str:
        """The report as one page, with its charts. It reads `path` again."""
        return page(self._report(redact))

    def __repr__(self) -> str:
        return f"<Result: {self.conclusion.text}>"

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _repr_html_(self) -> str:
        # In a frame, so that the page's style stays out of the notebook.
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'

    def _report(self, redact: bool) -> ReportData:
        with closing(open_reader(self.path, self._maps, self._pattern, follow=False)) as reader:
            return gather(reader, Privacy(redact))


def result_of(summary: Summary, maps: tuple[str, ...] = (), pattern: str | None = None) -> Result:
    """Made from the summary JSON, so that the two cannot disagree."""
    data = summary_json(summary, lambda path: str(path.absolute()))
    firsts = (parts[0] for parts in summary.session.whole_trials.values())
    return Result(
        conclusion=_from_json(Conclusion, data["conclusion"]),
        exit_status=summary.exit_status,
        path=Path(data["session"]),
        bundle=data["bundle"] and Path(data["bundle"]),
        arms=tuple(_from_json(Arm, arm) for arm in data["arms"]),
        trials=tuple(map(_trial, data["trials"], firsts)),
        first_difference=_op(data["first_difference"]),
        first_nan=_op(data["first_nan"]),
        search=data["search"] and _from_json(Search, data["search"]),
        next_steps=tuple(_from_json(NextStep, step) for step in data["next_steps"]),
        notes=summary.notes,
        summary=data,
        _maps=maps,
        _pattern=pattern,
    )


def _trial(data: Mapping[str, Any], trial: model.Trial) -> Trial:
    series = tuple(
        Series(each.case, each.rank, each.columns.i.copy(), each.columns.ms.copy())
        for each in trial.heartbeats.series
    )
    return _from_json(Trial, {**data, "series": series, "op_in_flight": _op(data["op_in_flight"])})


def _op(data: Mapping[str, Any] | None) -> Op | None:
    return _from_json(Op, data) if data else None


def _from_json(kind: type[T], data: Mapping[str, Any]) -> T:
    return kind(**{each.name: data[each.name] for each in fields(kind)})
