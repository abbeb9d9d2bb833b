"""From what the controls have listed to the classes of lines that are worth a trial."""

from __future__ import annotations

import json
import math
import os
import statistics
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from triage.agent._triage_agent.way_table import CONTROL, WAYS, Site, Spec

# A delay lasts three iterations, so that the others get well ahead. Amounts are in milliseconds.
_ITERATIONS, _WITHOUT_A_LOOP = 3, 100
_ROUND_AMOUNTS = (20, 50, 100, 200, 500, 1000)
# One delay at each line of a class may together take this many milliseconds.
_FOR_ALL_LINES = 30_000
# A spec of more lines names ranges, to fit in a variable.
MOST_ANCHORED = 4
# These need the watcher, or cannot be hashed, so they are held against the same with no delay.
_OWN_CONTROL = ("noc", "op-pause")


@dataclass(frozen=True)
class Candidate:
    """A way, and some of the lines of its class."""

    way: str
    who: str = ""
    amount: float = 0
    # The last first: of the lines that are enough, the last is nearest to the access that races.
    lines: tuple[Site, ...] = ()
    whole: tuple[Site, ...] = ()

    @cached_property
    def spec(self) -> str:
        sites, chosen = sorted(self.lines), set(self.lines)
        if len(sites) > MOST_ANCHORED:
            runs = groupby(sorted(self.whole), lambda site: (site.file, site in chosen))
            spans = ([*run] for (_, is_chosen), run in runs if is_chosen)
            sites = [Site(span[0].file, span[0].line, span[-1].line) for span in spans]
        return str(Spec(self.way, self.amount, self.who, tuple(sites)))

    @property
    def control(self) -> str:
        who = "read" if self.way == "noc" else ""
        return str(Spec(self.way, 0, who)) if self.way in _OWN_CONTROL else CONTROL

    def only(self, lines: Iterable[Site]) -> Candidate:
        return replace(self, lines=tuple(lines))

    def parts(self, most: int) -> list[Candidate]:
        size = math.ceil(len(self.lines) / most)
        return [self.only(self.lines[start : start + size]) for start in range(0, len(self.lines), size)]

    def scaled(self, factor: float) -> Candidate:
        return replace(self, amount=self.amount * factor)


def candidates_in(logs: Iterable[bytes], cwd: str, has_noc: bool) -> list[Candidate]:
    """Return each class that can apply, the likeliest and cheapest first."""
    classes: dict[tuple[str, str, str], set[Site]] = defaultdict(set)
    periods = []
    for line in (line for log in logs for line in log.splitlines()):
        with suppress(ValueError):
            match json.loads(line):
                case ["site", str(way), str(who), str(group), str(path), int(number), str(name), str(anchor)]:
                    is_inside = path.startswith(os.path.join(cwd, ""))
                    file = os.path.relpath(path, cwd) if is_inside else os.path.basename(path)
                    if way in WAYS:
                        classes[way, who, group].add(Site(file, number, number, name, anchor))
                case ["period", float(seconds)]:
                    periods.append(seconds)
    _drop_what_cannot_race(classes)
    wanted = 1000 * _ITERATIONS * statistics.median(periods) if periods else _WITHOUT_A_LOOP
    found = []
    for way, who, group in sorted(classes, key=lambda key: (list(WAYS).index(key[0]), key)):
        lines = tuple(sorted(classes[way, who, group], reverse=True))
        limit = min(wanted, _FOR_ALL_LINES / len(lines))
        amount = next((amount for amount in _ROUND_AMOUNTS if amount >= limit), _ROUND_AMOUNTS[-1])
        found.append(Candidate(way, who, amount if WAYS[way].amount else 0, lines, lines))
    if has_noc or any(way == "op-pause" for way, _, _ in classes):
        found += [Candidate("noc", kind, WAYS["noc"].amount) for kind in WAYS["noc"].who.split("|")]
    return found


def _drop_what_cannot_race(classes: dict[tuple[str, str, str], set[Site]]) -> None:
    """Drop the lines that run with nothing beside them, and the ranks in the middle of a large job."""
    alone = classes.pop(("pause", "main", "alone"), set())
    # A shell may run several scripts side by side.
    scripts = {site.file for site in alone if site.function == "module"}
    for script in scripts if len(scripts) > 1 else ():
        classes["pause", "main", script] = {site for site in alone if site.file == script}
    ranks = sorted({who for _, who, _ in classes if who.startswith("rank")}, key=lambda who: (len(who), who))
    for key in [key for key in classes if key[1] in ranks[2:-1]]:
        del classes[key]
