"""All that a report is made from, already redacted."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from triage.analysis.answer.summary import Summary, summarise
from triage.analysis.trial.code_versions import files_of
from triage.report.redaction.records import Records
from triage.report.redaction.redactor import OVERLAP, Redactor
from triage.report.redaction.source_code import syntax_of
from triage.report.redaction.sources import redactor_for
from triage.session import layout
from triage.session.model import Session, Trial
from triage.session.reader import Reader, SessionReader
from triage.session.unzip import Manifest, Replacement
from triage.text.sanitize import printable
from triage.text.source import FileSource, Source

_MOST_EXAMPLES = 4
_TAIL_LINES = {layout.STDERR: 60, layout.STDOUT: 12}
_HOOK_LINES = 200
_LONGEST_TAIL_LINE = 400
_LONGEST_SCRIPT = 1 << 20
_BAR = re.compile(r"\d%\||\dit \[\d+:\d\d,")
_BAR_BEFORE_TEXT = re.compile(r"[^|]*\d%\|[^|]*\| *\S+ \[[^]]*\] *(\S.*)")
_INTERRUPTED = re.compile(r"(?m)^(?:\[\w+\]: ?)?KeyboardInterrupt\b")
TRACEBACK = "Traceback (most recent call last):"


@dataclass(frozen=True)
class Privacy:
    redact: bool = True
    # The user's own regular expressions, beside those that the plan and the session keep.
    patterns: Sequence[str] = ()
    # Whether a bundle holds saved tensors, also if its plan does not say so.
    with_data: bool = False

    def records(self, session: Session, reader: Reader) -> Records:
        return Records(redactor_for(session, reader, self.patterns) if self.redact else Redactor())


@dataclass(frozen=True)
class ReportData:
    summary: Summary
    # The end of the output of each example trial, by trial number and then by stream.
    tails: Mapping[int, Mapping[str, str]]
    # The end of what the on-stall hook last printed in each example trial.
    hook_outputs: Mapping[int, str]
    # The text of the script as it first ran.
    script: str | None
    # The file name of the session's bundle. A bare log has none.
    bundle: str | None
    redacted: bool
    replaced: tuple[Replacement, ...]
    # Binary members of the bundle.
    unchecked: tuple[str, ...]

    @property
    def session(self) -> Session:
        return self.summary.session


def gather(reader: Reader, privacy: Privacy) -> ReportData:
    session = reader.read_all()
    records = privacy.records(session, reader)
    report = report_of(reader, session, records)
    manifest: Manifest | None = reader.manifest if isinstance(reader, SessionReader) else None
    if manifest is None:
        return report
    return replace(
        report,
        redacted=report.redacted or manifest.redacted,
        replaced=records.clean(manifest.replaced) + report.replaced,
        unchecked=records.clean(manifest.unchecked),
    )


def report_of(reader: Reader, session: Session, records: Records) -> ReportData:
    redactor = records.redactor

    def tail(trial: Trial, stream: str) -> str:
        text = _last_text(reader.stream(trial.number, stream), redactor)
        return _tail(before_our_signals(text, trial, stream), _TAIL_LINES[stream], redactor)

    tails = {
        trial.number: {name: tail(trial, name) for name in _TAIL_LINES} for trial in example_trials(session)
    }
    return ReportData(
        summary=summarise(records.session(session)),
        tails=tails,
        hook_outputs=_hook_outputs(reader.folder, session, redactor),
        script=_script(reader.folder, session, redactor),
        bundle=_bundle_name(session, redactor),
        redacted=redactor.active,
        replaced=replacements(redactor),
        unchecked=(),
    )


def replacements(redactor: Redactor) -> tuple[Replacement, ...]:
    counts = sorted(redactor.counts.items())
    return tuple(Replacement(redactor.text(what), stand_in, count) for (what, stand_in), count in counts)


def example_trials(session: Session) -> list[Trial]:
    """The first trial of each way of going wrong, failures before trials that never got going."""
    firsts: dict[object, Trial] = {}
    for trial in session.trials:
        if trial.failed or trial.verdict in ("setup", "interrupted") or trial.open_stall:
            firsts.setdefault((trial.verdict, trial.end and trial.end.phase), trial)
    return sorted(firsts.values(), key=lambda trial: not trial.failed)[:_MOST_EXAMPLES]


def shown_path(path: Path, redactor: Redactor) -> str:
    """A path that still leads to the file, if there is one that gives nothing away."""
    spellings = (str(path), os.path.relpath(path))
    return next((each for each in spellings if redactor.text(each) == each), redactor.text(str(path)))


def _bundle_name(session: Session, redactor: Redactor) -> str | None:
    if session.kind == "file":
        return None
    is_zip = session.kind == "bundle" and not session.path.is_dir()
    return redactor.text((session.path if is_zip else layout.bundle_path(session.path)).name)


def _last_text(source: Source, redactor: Redactor) -> str:
    # Far more is read than is shown, so that a secret is whole when it is looked for.
    start = max(source.size() - 2 * OVERLAP, 0)
    data = b"".join(redactor.stream([source.read(start, 2 * OVERLAP)]))
    return (data[-OVERLAP:] if start else data).decode(errors="replace")


def _tail(text: str, lines: int, redactor: Redactor) -> str:
    """Redacted again, since an escape sequence may have hidden a secret."""
    text = redactor.text(without_redraws(text))
    return "\n".join(
        line if len(line) <= _LONGEST_TAIL_LINE else line[:_LONGEST_TAIL_LINE] + "…"
        for line in text.rstrip().split("\n")[-lines:]
    )


def _hook_outputs(folder: Path | None, session: Session, redactor: Redactor) -> dict[int, str]:
    runs = (run for trial in example_trials(session) for run in trial.hooks if run.hook == "on-stall")
    return {
        run.trial: _tail(_last_text(FileSource(folder / run.log), redactor), _HOOK_LINES, redactor)
        for run in runs
        if folder and layout.is_safe_member(run.log)
    }


def _script(folder: Path | None, session: Session, redactor: Redactor) -> str | None:
    stored = next((file.stored for file in files_of(session) if file.role == "script"), None)
    if folder is None or stored is None or not layout.is_safe_member(stored):
        return None
    data = FileSource(folder / stored).read(0, _LONGEST_SCRIPT + 1)
    if not 0 < len(data) <= _LONGEST_SCRIPT or b"\0" in data:
        return None
    return redactor.text(data.decode(errors="replace"), None, syntax_of(stored, data))


def before_our_signals(text: str, trial: Trial, stream: str) -> str:
    """What a process prints while triage ends it says nothing about the fault."""
    end = trial.end
    if end is None:
        return text
    if count := end.lines_after_signal.get(stream):
        return "\n".join(text.removesuffix("\n").split("\n")[:-count])
    # Older sessions did not count those lines, but SIGINT leaves its mark.
    found = _INTERRUPTED.search(text) if end.verdict in ("hang", "stopped") and trial.child else None
    start = text.rfind(TRACEBACK, 0, found.start()) if found else -1
    return text if start < 0 else text[:start]


def without_redraws(text: str) -> str:
    """Printable text, with only the last drawing of each line and of each progress bar."""
    lines = [_last_drawn(line) for line in text.split("\n")]
    labels = [_bar_label(line) for line in lines]
    last = {label: position for position, label in enumerate(labels)}
    kept = []
    for position, (line, label) in enumerate(zip(lines, labels, strict=True)):
        # Nested bars move between their lines, which leaves empty ones.
        is_near_a_bar = position > 0 and any(near is not None for near in labels[position - 1 : position + 2])
        if (line or not is_near_a_bar) and (label is None or last[label] == position):
            kept.append(line)
    return "\n".join(kept)


def _last_drawn(line: str) -> str:
    drawings = (printable(each).rstrip() for each in reversed(line.split("\r")))
    last = next(filter(None, drawings), "")
    # A bar leaves its line open, so the next message is printed behind it.
    found = _BAR_BEFORE_TEXT.match(last)
    return found[1] if found else last


def _bar_label(line: str) -> str | None:
    found = _BAR.search(line)
    return re.sub(r"[\d\s]+", "", line[: found.start()]) if found else None
