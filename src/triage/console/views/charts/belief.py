"""A search's belief as bars: for each factor, or for the commits, how likely each candidate is."""

from collections.abc import Sequence
from itertools import pairwise

from rich.cells import cell_len

from triage.analysis.stats.proportions import percent
from triage.console.styled_text import Line, Span, fit, gap, runs, spread
from triage.model.search import Belief

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_LIKELY = 0.95
_TALLEST = 16
_LONGEST_VALUE = 14
# So few candidates are each named under their own bar.
_FEW_CANDIDATES = 6


def belief_lines(beliefs: Sequence[Belief], width: int, height: int) -> list[Line]:
    """Each takes one line. Those with many candidates share the spare height, and get an axis."""
    beliefs = [belief for belief in beliefs if belief.probabilities]
    if not beliefs:
        return []
    # What the failure needs comes first.
    beliefs.sort(key=lambda belief: (_is_short(belief), belief.best == belief.first))
    long = sum(not _is_short(belief) for belief in beliefs)
    rows = min((height - len(beliefs)) // max(long, 1), _TALLEST)
    names = min(max(cell_len(belief.name) for belief in beliefs), width // 4)
    bests = min(max(cell_len(_shown(belief.best)) for belief in beliefs), _LONGEST_VALUE)
    room = max(width - names - bests - 9, 1)
    lines: list[Line] = []
    for belief in beliefs:
        chance = chance_text(belief.best_probability).rjust(6)
        best = [*fit([Span(_shown(belief.best), "bold")], bests, right=True), Span(chance, "dim")]
        *above, base = [_named_bars(belief, room)] if _is_short(belief) else _bars(belief, room, max(rows, 1))
        lines += [[gap(names + 1), *line] for line in above]
        lines.append([*fit([Span(belief.name)], names), gap(1), *fit(base, room), gap(2), *best])
        if rows >= 1 and not _is_short(belief):
            first, last = ([Span(_shown(end), "dim")] for end in (belief.first, belief.last))
            lines.append([gap(names + 1), *spread(first, last, room)])
    return lines


def _is_short(belief: Belief) -> bool:
    return len(belief.probabilities) <= _FEW_CANDIDATES and len(belief.labels) == len(belief.probabilities)


def _shown(value: str) -> str:
    return value or "(none)"


def chance_text(probability: float) -> str:
    """A search is never certain."""
    return percent(min(max(round(probability, 3), 0.001), 0.999))


def _named_bars(belief: Belief, width: int) -> Line:
    """Side by side, each candidate's name and a bar as long as its probability."""
    each, likely = width // len(belief.labels), _likely(belief.probabilities)
    name = min(each // 2, _LONGEST_VALUE)
    line: list[Span] = []
    for at, (label, probability) in enumerate(zip(belief.labels, belief.probabilities, strict=True)):
        length = max(each - name - 2, 0)
        filled = round(min(max(probability, 0), 1) * length)
        style = "accent" if at in likely else "dim"
        line += [*fit([Span(_shown(label), "" if at in likely else "dim")], name, right=True), gap(1)]
        line += [Span("━" * filled, style), Span("┈" * (length - filled), "faint"), gap(1)]
    return line


def _bars(belief: Belief, width: int, rows: int) -> list[Line]:
    """From the top row down. A column that stands for several candidates shows the likeliest."""
    chances, likely = [max(each, 0) for each in belief.probabilities], _likely(belief.probabilities)
    top, count = max(chances) or 1, len(chances)
    edges = [x * count // width for x in range(width + 1)]
    spans = (range(start, max(stop, start + 1)) for start, stop in pairwise(edges))
    shown = [max(span, key=chances.__getitem__) for span in spans]
    eighths = [max(round(chances[at] / top * 8 * rows), 1) for at in shown]
    styles = ["accent" if at in likely else "faint" for at in shown]
    lines: list[Line] = []
    for row in reversed(range(rows)):
        blocks = (_EIGHTHS[min(max(each - 8 * row, 0), 8)] for each in eighths)
        lines.append(runs(zip(blocks, styles, strict=True)))
    return lines


def _likely(probabilities: Sequence[float]) -> set[int]:
    """The fewest candidates that together hold 95%, and any that is as likely as one of them."""
    held, least = 0.0, 0.0
    for least in sorted(probabilities, reverse=True):
        if (held := held + least) >= _LIKELY:
            break
    return {at for at, probability in enumerate(probabilities) if probability >= least}
