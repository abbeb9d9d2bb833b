"""A position in a trial's output: which stream, which line, and what is being searched for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from triage.console.jump_targets import JumpTarget
from triage.session.layout import HEARTBEATS, STDERR, STDOUT
from triage.session.line_index import LineIndex
from triage.session.model import Trial
from triage.text.source import Source

STREAM_ORDER = (STDOUT, STDERR, HEARTBEATS)
_INDEXES_KEPT = 12
_FIRST_BYTES, _LATER_BYTES = 1 << 20, 64 << 20


@dataclass(frozen=True)
class Position:
    # None is whichever stream says most.
    stream: str | None = None
    # The first line in view. None follows the end.
    top: int | None = None
    # A match, or the line of a jump target.
    marked: int | None = None
    query: str = ""
    remark: str = ""


class Pager:
    """Reads files, so it belongs on one thread at a time. Only `sizes` may be called from another."""

    def __init__(self, open_stream: Callable[[int, str], Source]) -> None:
        self.source = lru_cache(_INDEXES_KEPT)(open_stream)
        self.index = lru_cache(_INDEXES_KEPT)(lambda trial, stream: LineIndex(self.source(trial, stream)))

    def sizes(self, trial: Trial) -> dict[str, int]:
        return {name: self.source(trial.number, name).size() for name in STREAM_ORDER}

    def index_more(self, trial: Trial, position: Position) -> bool:
        """Counts more lines, few at first so that a screen comes soon. Says whether more are waiting."""
        index = self.index(trial.number, self.stream_at(trial, position))
        return index.poll(_LATER_BYTES if index.count else _FIRST_BYTES)

    def stream_at(self, trial: Trial, position: Position) -> str:
        if position.stream:
            return position.stream
        written = [name for name, size in self.sizes(trial).items() if size]
        if STDERR in written and trial.verdict in ("crash", "error", "setup"):
            return STDERR
        return written[0] if written else STDOUT

    def next_stream(self, trial: Trial, position: Position) -> Position:
        following = (STREAM_ORDER.index(self.stream_at(trial, position)) + 1) % len(STREAM_ORDER)
        return Position(STREAM_ORDER[following], query=position.query)

    def moved(self, trial: Trial, position: Position, lines: int, height: int) -> Position:
        last_top = max(self._whole(trial.number, self.stream_at(trial, position)).count - height, 0)
        top = max((last_top if position.top is None else min(position.top, last_top)) + lines, 0)
        return replace(position, top=None if top >= last_top else top, remark="")

    def found(self, trial: Trial, position: Position, backwards: bool, height: int) -> Position:
        """The next match from the last one, or else from what is in view. It wraps round."""
        if not position.query:
            return position
        stream = self.stream_at(trial, position)
        index = self._whole(trial.number, stream)
        in_view = max(index.count - height, 0) if position.top is None else position.top
        start = in_view if position.marked is None else position.marked + (-1 if backwards else 1)
        line = index.search(position.query, start, backwards)
        if line is None:
            line = index.search(position.query, index.count - 1 if backwards else 0, backwards)
        if line is None:
            return replace(position, marked=None, remark=f"no match for {position.query}")
        return Position(
            stream, max(line - height // 2, 0), line, position.query, f"/{position.query}  line {line + 1}"
        )

    def at_target(self, target: JumpTarget, position: Position, height: int) -> Position:
        if target.stream is None:
            return Position(query=position.query, remark=target.text)
        stream, index = target.stream, self._whole(target.trial, target.stream)
        line = index.line_at(target.offset)
        # A repro that prints its heartbeats too has its log lines around them there.
        if stream == HEARTBEATS:
            printed = self._whole(target.trial, STDOUT).search("".join(index.lines(line, 1)), 0)
            stream, line = (stream, line) if printed is None else (STDOUT, printed)
        return Position(stream, max(line - height // 2, 0), line, position.query, target.text)

    def _whole(self, trial: int, stream: str) -> LineIndex:
        index = self.index(trial, stream)
        while index.poll():
            pass
        return index
