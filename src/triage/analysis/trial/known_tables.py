"""The finding and the blocks of a trial that sent none, from result rows that have known names.

Stored sessions and users' repros rely on these. A new picture is a block that the repro sends.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from triage.analysis.trial.results import ResultRow, cell_text
from triage.text.humanize import milliseconds, plural


def finding(rows: Sequence[ResultRow]) -> str | None:
    if stages := _stages(rows):
        first = next((cell_text(row["stage"]) for row in stages if row["drift"]), None)
        drift = f"`{first}` is the first of {plural(len(stages), 'stage')} to drift"
        return drift if first else f"No stage drifts, of {len(stages)}"
    counts = [(row.get("exact_pairs"), row.get("pairs")) for row in rows]
    if known := [pair for pair in counts if all(isinstance(count, int) for count in pair)]:
        exact, pairs = map(sum, zip(*known, strict=True))
        return f"{exact} of {pairs} pairs of runs gave the same bits"
    for row in reversed(rows):
        if isinstance(ms := row.get("ms"), float):
            return f"{milliseconds(ms)} ms in the last row of {cell_text(row.get('table', 'results'))}"
    return None


def blocks(rows: Sequence[ResultRow]) -> Iterator[dict[str, Any]]:
    """Yield a chart of the table `divergence` and a ladder of the table `stages`, as a repro would."""
    points = []
    for row in (row for row in rows if row.get("table") == "divergence"):
        size, count, of, most = values = [
            row.get(key, "") for key in ("size", "coordinates", "of", "max_difference")
        ]
        if all(isinstance(value, int | float) and 0 <= value < 1e300 for value in values):
            label = f"{count:.0f} of {of:.0f}, by up to {most:.2g}" if count else "identical"
            points.append({"x": size, "y": 100 * count / max(of, 1), "label": label})
    if points:
        title = "Coordinates that differ between runs"
        yield {"block": "chart", "title": title, "across": "size", "up": "% that differ", "points": points}
    if stages := _stages(rows):
        names = [row["stage"] for row in stages]
        ladder = zip(names, _drifts(stages, "drift"), _drifts(stages, "isolated_drift"), strict=True)
        drifting = [position for position, row in enumerate(stages) if row["drift"]]
        columns, cells = ["Stage", "In the chain", "In isolation"], list(map(list, ladder))
        yield {"block": "table", "columns": columns, "rows": cells, "failing": drifting, "mark": "≠"}


def _stages(rows: Sequence[ResultRow]) -> list[ResultRow]:
    return [row for row in rows if row.get("table") == "stages" and "stage" in row and "drift" in row]


def _drifts(stages: Sequence[ResultRow], key: str) -> Iterator[str]:
    first = next((row for row in stages if row.get(key)), None)
    for row in stages:
        if row.get(key):
            yield "first drift" if row is first else "drifts"
        else:
            yield "same bits" if key in row else ""
