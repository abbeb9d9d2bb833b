"""Help: what the pane with the focus shows, then the keys."""

from __future__ import annotations

from collections.abc import Sequence

from triage.console.keys import Group
from triage.console.styled_text import Line, Span, beside, fit, paragraph, section, stacked, wrap

_TWO_COLUMNS_FROM = 110
_KEY_WIDTH = 9


def help_lines(about: Sequence[str], groups: Sequence[Group], width: int) -> list[Line]:
    introduction = [paragraph(part, width) for text in about for part in text.split("\n")]
    if width < _TWO_COLUMNS_FROM or len(groups) < 2:
        return stacked(*introduction, *(_keys(group, width) for group in groups))
    column, half = (width - 3) // 2, len(groups) // 2
    blocks = [_keys(group, column) for group in groups]
    return stacked(*introduction, beside(stacked(*blocks[:half]), stacked(*blocks[half:]), column))


def _keys(group: Group, width: int) -> list[Line]:
    rows = [
        [*fit([Span(key.shown, "key") if key.keys else Span("palette", "dim")], _KEY_WIDTH), Span(key.help)]
        for key in group.keys
    ]
    return section(group.title, [line for row in rows for line in wrap(row, width, _KEY_WIDTH)])
