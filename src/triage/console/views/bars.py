"""What every screen has: the bar at the top, the key bar at the bottom, and the help."""

from collections.abc import Sequence

from triage.console.keys import Group, Key
from triage.console.styled_text import (
    Line,
    Page,
    Span,
    beside,
    fit,
    gap,
    paragraph,
    section,
    spread,
    stacked,
    styled,
    width_of,
    wrap,
)

_TWO_COLUMNS_FROM = 110
_KEY_WIDTH = 9


def title(text: str) -> Line:
    return [Span(text, "bold")]


def top_bar(left: Line, right: Line, width: int) -> Page:
    line = spread([Span(" triage ", "chip"), gap(1), *left], [gap(1), *right, gap(1)], width)
    return Page([styled(line, "bar")])


def key_bar(first: Sequence[Key], extra: Sequence[Key], last: Sequence[Key], width: int) -> Page:
    """When it is too narrow the extra keys go, then each label's second word, then the first keys."""
    ending = [gap(1), *_hints(last, 2, 1), gap(1)]
    attempts = [
        *(_hints([*first, *extra[:count]], 2, 3) for count in range(len(extra), -1, -1)),
        _hints(first, 2, 1),
        *(_hints(first[:count], 1, 1) for count in range(len(first), -1, -1)),
    ]
    line = next((each for each in attempts if width_of(each) + width_of(ending) <= width), ())
    return Page([styled(spread(line, ending, width), "bar")])


def _hints(keys: Sequence[Key], space: int, words: int) -> Line:
    line: list[Span] = []
    for key in keys:
        action = key.action if key.action.startswith("app.") else f"screen.{key.action}"
        label = " ".join(key.label.split()[:words])
        line += [gap(space if line else 1), Span(key.shown, "key", action), Span(f" {label}", "", action)]
    return line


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
