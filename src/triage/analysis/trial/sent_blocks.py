"""The blocks that a repro sent with its findings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, get_args

from triage.analysis.trial import known_tables
from triage.analysis.trial.results import cell_text
from triage.analysis.trial.stats import stats_of
from triage.model.blocks import Block, Chart, Paragraph, Point
from triage.model.serialization import DecodeError, decode
from triage.session.model import Session, Trial

_KINDS = {kind.block: kind for kind in get_args(Block)}
_MOST_BLOCKS = 40


def sent_blocks(trial: Trial) -> list[Block]:
    """Return its latest blocks, with a sentence in place of each that cannot be read."""
    stats = stats_of(trial)
    sent = stats.blocks or tuple(known_tables.blocks(stats.results))
    earlier = [Paragraph("The repro's earlier blocks are in its output.")] if len(sent) > _MOST_BLOCKS else []
    return [*earlier, *map(_read, sent[-_MOST_BLOCKS:])]


def merged_charts(session: Session) -> Iterator[Chart]:
    """Yield one chart for each title, with a curve for each arm through the medians of its trials."""
    charts: dict[str, Chart] = {}
    points: dict[str, dict[tuple[str, float], list[Point]]] = defaultdict(lambda: defaultdict(list))
    for trial in session.trials:
        arm = session.plan.label(trial.arm) if len(session.plan.arms) > 1 else ""
        for chart in (block for block in sent_blocks(trial) if isinstance(block, Chart)):
            charts[chart.title] = chart
            for point in chart.points:
                curve = ", ".join(filter(None, [arm, point.curve]))
                points[chart.title][curve, point.x].append(replace(point, curve=curve))
    for title, chart in list(charts.items())[:_MOST_BLOCKS]:
        samples = points[title].values()
        note = " (the median over trials)" if any(len(sample) > 1 for sample in samples) else ""
        yield replace(chart, title=title + note, points=[_typical(sample) for sample in samples])


def _typical(sample: list[Point]) -> Point:
    """Return the median point, of the marked ones if there are any, so that no mark is lost."""
    points = sorted([point for point in sample if point.marked] or sample, key=lambda point: point.y)
    return points[len(points) // 2]


def _read(sent: Any) -> Block:
    kind = _KINDS.get(str(sent.get("block"))) if isinstance(sent, dict) else None
    if kind is None:
        return Paragraph(f'The repro sent a block whose "block" is none of {", ".join(_KINDS)}.')
    try:
        block: Block = decode(kind, _mended(sent))
    except DecodeError as error:
        return Paragraph(f"The repro sent a block that cannot be read: {error}.")
    return block


def _mended(sent: Any) -> Any:
    """Turn each cell into text, as a repro may send any value. Leave out a point with no finite value."""
    if not isinstance(sent, dict):
        return sent
    lists = {key: value for key, value in sent.items() if isinstance(value, list)}
    mended = {key: list(map(cell_text, lists.get(key, ()))) for key in ("columns", "items")}
    rows = [list(map(cell_text, row)) if isinstance(row, list) else row for row in lists.get("rows", ())]
    points = [point for point in lists.get("points", ()) if not _lacks_value(point)]
    every = {**mended, "rows": rows, "points": points, "blocks": list(map(_mended, lists.get("blocks", ())))}
    return sent | {key: value for key, value in every.items() if key in lists}


def _lacks_value(point: object) -> bool:
    return isinstance(point, dict) and str(point.get("y", "")) in ("None", "nan", "inf", "-inf")
