"""The Output tab: only the lines in view are read."""

import re

from triage.console.pager import STREAM_ORDER, Pager, Position
from triage.console.styled_text import Line, Page, Span, gap, paragraph, spread, styled
from triage.session.layout import HEARTBEATS
from triage.session.line_index import last_lines
from triage.session.model import Trial
from triage.text.humanize import size

ABOUT = (
    "Output: what the selected trial wrote, without its escape sequences. It follows the end until you "
    "scroll up; end or f follows again. / searches, and o switches the stream."
)
_TROUBLE = re.compile(
    r"\b(?:error|fatal|critical|traceback|MISMATCH)\b|Error\b|TT_THROW|Timeout \(", re.IGNORECASE
)
_WARNING = re.compile(r"warn", re.IGNORECASE)
_JUDGED_LENGTH = 300


def output(pager: Pager, trial: Trial, position: Position, is_counted: bool, width: int, height: int) -> Page:
    """The last row names the streams, so the text has one fewer."""
    stream, rows = pager.stream_at(trial, position), text_rows(height)
    index = pager.index(trial.number, stream)
    last_top = max(index.count - rows, 0)
    top = last_top if position.top is None else min(position.top, last_top)
    digits = len(str(index.count))
    lines = [_line(text, number, digits, position) for number, text in enumerate(index.lines(top, rows), top)]
    if position.top is None and not is_counted:
        tail = last_lines(pager.source(trial.number, stream), rows)
        lines = [_line(text, None, digits, position) for text in tail]
    elif not lines:
        text = f"Trial {trial.number} {'wrote' if trial.end else 'has written'} nothing to {stream}."
        lines = paragraph(text, width, "dim")[:rows]
    padding: list[Line] = [()] * (rows - len(lines))
    footer = spread(_streams(pager.sizes(trial), stream), _footer_remark(trial, position, width), width)
    return Page([*lines, *padding, footer], above=top, below=last_top - top)


def text_rows(height: int) -> int:
    return max(height - 1, 1)


def _line(text: str, number: int | None, digits: int, position: Position) -> Line:
    head = text[:_JUDGED_LENGTH]
    style = "bad" if _TROUBLE.search(head) else "warn" if _WARNING.search(head) else ""
    pieces = (
        re.split(f"({re.escape(position.query)})", text, flags=re.IGNORECASE) if position.query else [text]
    )
    spans = [Span(piece, "chip-warn" if at % 2 else style) for at, piece in enumerate(pieces)]
    if number is None:
        return [gap(digits + 1), *spans]
    if number == position.marked:
        return styled([Span(f"{number + 1:>{digits}}▸", "key"), *spans], "selected")
    return [Span(f"{number + 1:>{digits}} ", "faint"), *spans]


def _streams(sizes: dict[str, int], shown: str) -> Line:
    line = [Span("o", "key")]
    for index, name in enumerate(STREAM_ORDER):
        if sizes[name] or name == shown:
            text = f"{'heartbeats' if name == HEARTBEATS else name} {size(sizes[name])}"
            text, style = (f"[{text}]", "bold") if name == shown else (text, "dim")
            line += [gap(1), Span(text, style, f"stream({index})")]
    return line


def _footer_remark(trial: Trial, position: Position, width: int) -> Line:
    if position.remark:
        return [Span(f" {position.remark}"[: width * 2 // 3], "warn")]
    if trial.end:
        return ()
    return (
        [Span(" following", "dim")] if position.top is None else [Span(" f", "key"), Span(" follows", "dim")]
    )
