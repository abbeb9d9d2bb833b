"""Which of the counters in a trial's output is its loop."""

from collections.abc import Sequence

from triage.heartbeats.parse.counters import STEP_WORDS
from triage.heartbeats.rows import FEWEST_LINES, Confidence
from triage.heartbeats.series.deduplicate import merged
from triage.heartbeats.series.index import KindIndex
from triage.heartbeats.series.variants import with_variants
from triage.model.heartbeats import Series

# The less that a line's wording says, the more often its number must have risen.
_FEWEST_RISES = {Confidence.RISING: 4, Confidence.FRACTION: 2, Confidence.BAR: 1, Confidence.STEP: 1}
_UNEVEN_RISES = 8
_PLAIN = (Confidence.RISING, Confidence.FRACTION, Confidence.STEP, Confidence.ANNOUNCED, Confidence.TEXT)
# Within a level, the counter that moves most often wins: a bar over the line that sums up its epoch.
_ANY_NUMBER, _COUNTER, _STEP, _OBJECT, _TIMED_STEP = range(5)


def is_loop(lines: KindIndex) -> bool:
    confidence = lines.kind.confidence
    if lines.kind.is_inferred:
        return lines.keeps_rows and is_established(lines) and lines.rises >= _FEWEST_RISES[confidence]
    return lines.count >= FEWEST_LINES.get(confidence, 1)


def is_established(lines: KindIndex) -> bool:
    """A table's column rises for a few rows too, and so by chance do some of a log's many numbers."""
    if lines.kind.confidence > Confidence.FRACTION or lines.is_decimal:
        return lines.is_steady
    return lines.is_steady and any(
        2 * each.even_rises >= each.rises > 1 or each.rises >= _UNEVEN_RISES * (1 + each.falls)
        for each in lines.trends.values()
    )


def outranks_any_number(lines: KindIndex) -> bool:
    return _level(lines) >= _STEP and lines.count > 1 and is_loop(lines)


def choose_loop(kinds: Sequence[KindIndex], last_resort: str) -> KindIndex | None:
    """Of equals, the first. `last_resort` is the stream that gives way to the others."""
    loops = list(filter(is_loop, kinds))
    loops = [each for each in loops if not any(_was_preparation_for(each, other) for other in loops)]

    def score(lines: KindIndex) -> tuple[int, ...]:
        confidence, level = lines.kind.confidence, _level(lines)
        # A single line of a surer kind, such as a closing summary, does not overrule a loop.
        recurs = confidence >= Confidence.NATIVE or (lines.count > 1 and confidence != Confidence.RISING)
        sureness = (last_resort not in lines.streams, confidence) if level >= _OBJECT else (True, 0)
        weight = (1 if lines.kind.is_inferred else 2) * (1 if lines.kind.is_banner else 4)
        return (recurs or lines.rises > 7, level, *sureness, weight * lines.changes, confidence)

    best = max(loops, key=score, default=None)
    # A line with a duration of its own is better than an announcement of the same iterations.
    timed = (each for each in loops if each.kind.confidence == Confidence.TEXT and not each.kind.is_banner)
    if best and _level(best) in (_STEP, _OBJECT):
        return max((each for each in timed if 2 * each.changes > best.changes), key=score, default=best)
    return best


def series_of(loop: KindIndex, kinds: Sequence[KindIndex]) -> tuple[Series, ...]:
    """With the rows that lines of the same label add, and with every digest of a plain line."""
    found = {(each.case, each.rank): each for each in loop.series()}
    others = [each for each in kinds if each is not loop and each.keeps_rows]
    variants = [
        (series, each.kind.is_banner)
        for each in others
        if _is_variant(each, loop)
        for series in each.series()
    ]
    for name, series in found.items() if variants else ():
        place = (*name, series.stream)
        alike = [(each, banner) for each, banner in variants if (each.case, each.rank, each.stream) == place]
        found[name] = with_variants(series, alike)
    is_plain = loop.kind.is_inferred or loop.kind.confidence in _PLAIN
    for each in others if is_plain else ():
        if each.has_digests and each.kind.confidence == Confidence.TEXT:
            for series in each.series():
                name = (series.case, series.rank)
                found[name] = merged(found[name], series) if name in found else series
    # Such as another case, whose line has other fields.
    for series, is_banner in variants:
        if not is_banner and (series.case or series.rank) and (None, None) not in found:
            found.setdefault((series.case, series.rank), series)
    return tuple(found.values())


def _level(lines: KindIndex) -> int:
    confidence, word = lines.kind.confidence, lines.kind.label.rpartition("_")[2]
    may_be_outer = word not in STEP_WORDS or lines.kind.is_banner
    if confidence == Confidence.TEXT and may_be_outer and not lines.has_digests:
        return _STEP if word in STEP_WORDS else _COUNTER
    if confidence >= Confidence.TEXT:
        return _TIMED_STEP
    if confidence >= Confidence.STEP:
        return _OBJECT if confidence > Confidence.ANNOUNCED else _STEP
    return _COUNTER if confidence > Confidence.RISING else _ANY_NUMBER


def _was_preparation_for(first: KindIndex, second: KindIndex) -> bool:
    """A bar that ran to its end, once, before another counter began that is still going."""
    if not (first.kind.is_inferred and second.trends and first.lines.keys() == second.lines.keys()):
        return False
    ours, theirs = first.trends.values(), second.trends.values()
    is_earlier = max(each.last_seen for each in ours) < min(each.first_seen for each in theirs)
    is_rival = _level(second) >= _level(first) and second.rises > 1 and not second.is_over
    return is_earlier and is_rival and first.is_over and not any(each.falls for each in ours)


def _is_variant(lines: KindIndex, loop: KindIndex) -> bool:
    ours, theirs = loop.kind, lines.kind
    if loop.is_decimal:
        return False
    if ours.confidence == Confidence.COUNTED:
        return theirs.confidence == Confidence.COUNTED
    are_plain = ours.confidence in _PLAIN and theirs.confidence in _PLAIN
    return are_plain and (ours.label, ours.end) == (theirs.label, theirs.end)
