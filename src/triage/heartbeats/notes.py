"""What the user is told about how the heartbeats were read."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence

from triage.heartbeats.overrides import Overrides
from triage.heartbeats.parse.key_names import GUESS, meaning_of
from triage.heartbeats.parse.reading import Reading
from triage.heartbeats.rows import Confidence, Timing
from triage.heartbeats.series.index import MOST_SERIES, KindIndex
from triage.heartbeats.series.running_total import RunningTotal
from triage.model.heartbeats import OTHER_CASES, OTHER_VALUES, PHASES, Event, Series
from triage.text.humanize import plural
from triage.text.sanitize import one_line

_EVENTS_LOOKED_AT = 100


def about_total(reading: Reading, totals: Sequence[RunningTotal]) -> Iterator[str]:
    key, unit = reading.duration_key, reading.unit
    guesses = [total for total in totals if not total.is_certain]
    if any(total.is_total for total in guesses):
        yield (
            f'"{key}" only ever rises, so it is read as a running total. Say so with '
            f"--map ms={key}:total-{unit}, or use --map ms={key}:{unit} if it is each iteration's duration."
        )
    elif guesses and reading.timing == Timing.TOTAL_IF_RISING and all(total.is_possible for total in guesses):
        yield (
            f'"{key}" is read as each iteration\'s duration, though it has only risen; '
            f"if it is a running total, use --map ms={key}:total-{unit}."
        )


def about_stride(stride: int) -> str:
    return (
        f"The time on a line is read as that of {stride} steps; if it is that of one, name it in --pattern."
    )


def about_unused(overrides: Overrides, reading: Reading, confidence: Confidence | None) -> Iterator[str]:
    if overrides.pattern and confidence != Confidence.PATTERN:
        yield "--pattern has matched no line; compare it with the output."
    for mapped in overrides.maps:
        key = one_line(mapped.key, 60)
        if key not in reading.mapping.get(mapped.field, "") and confidence != Confidence.PATTERN:
            yield f'No iteration has had the key "{key}" that --map {mapped.field} names; check its spelling.'


def about_other_lines(
    kinds: Sequence[KindIndex], loop: KindIndex | None, events: Sequence[Event]
) -> Iterator[str]:
    if loop is None:
        rows = max((each.count for each in kinds if each.kind.confidence == Confidence.TABULAR), default=0)
        if rows > 2:
            yield (
                f"{rows} JSON objects with a duration but no counter are read as results; if they are "
                "iterations, name their counter with --map i=KEY or their duration with --map ms=KEY."
            )
        yield from _about_own_events(events)
        return
    others = [each for each in kinds if each.kind.confidence > Confidence.TABULAR and each is not loop]
    set_aside = max((each.count for each in others if each.kind[:2] != loop.kind[:2]), default=0)
    if set_aside > max(2 * loop.count, 1):
        yield (
            f"{set_aside} lines of another shape also look like iterations and were left out; "
            "choose them with --pattern if they are the loop."
        )
    if loop.kind.confidence == Confidence.NATIVE and (strays := _strays(events, others)):
        yield f'Not counted: {plural(strays, "record")} with a counter "i", but without "ev": "iter".'


def _strays(events: Sequence[Event], others: Sequence[KindIndex]) -> int:
    """Records that look like the native iterations around them, but lack their `ev` or misspell it."""
    recent = events[-_EVENTS_LOOKED_AT:]
    misspelt = sum(
        "i" in each.fields and difflib.SequenceMatcher(None, "iter", each.kind or "").ratio() > 0.6
        for each in recent
    )
    has_native_keys = any(each.kind is None and "i" in each.fields for each in recent)
    return misspelt + sum(
        each.count for each in others if each.kind.confidence == Confidence.COUNTED and has_native_keys
    )


def _about_own_events(events: Sequence[Event]) -> Iterator[str]:
    """For a trial with no iteration, whose loop may be under a name of its own."""
    counters = Counter(
        (event.kind, key)
        for event in events[:_EVENTS_LOOKED_AT]
        if event.kind and event.kind not in (*PHASES, "result", "finding")
        for key in event.fields
        if (meaning := meaning_of(key)) and meaning.field == "i" and meaning.priority < GUESS
    )
    for (kind, key), count in counters.most_common(1):
        if count > 1:
            yield (
                f'Records with "ev": "{one_line(kind, 60)}" are not read as iterations; '
                f"if they are the loop, use --map i={one_line(key, 60)}."
            )


def about_limits(series: Sequence[Series], results_dropped: int, others_dropped: int) -> Iterator[str]:
    for each in series:
        if each.digests and each.digests[-1].value == OTHER_VALUES:
            yield f"Digests after the first {len(each.digests) - 1} distinct ones are counted as one group."
        if each.case == OTHER_CASES:
            yield f"Cases and ranks after the first {MOST_SERIES} are pooled, and not compared across trials."
    if results_dropped:
        yield f"{results_dropped} result rows are too many to list; the raw output still has them."
    if others_dropped:
        yield f"{others_dropped} other JSON objects are too many to list; the raw output still has them."
