"""Which keys of a JSON object hold an iteration's fields, if it is an iteration at all."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from triage.heartbeats.overrides import MILLISECONDS_PER, Overrides
from triage.heartbeats.parse import coerce
from triage.heartbeats.parse.key_names import (
    BANNER,
    GUESS,
    LIST_INDEX,
    OTHER_HASH,
    QUALIFIED_HASH,
    KeyMeaning,
    may_be_total,
    meaning_of,
)
from triage.heartbeats.rows import (
    DIGEST,
    MISMATCH,
    NO_COUNTER,
    Confidence,
    Iteration,
    LineKind,
    SeriesKey,
    Timing,
)
from triage.model.heartbeats import PHASES
from triage.text.sanitize import one_line

MOST_HASHES = 8
# The label of a number that starts its line as srun's rank does: `7: loss 0.3`.
LINE_NUMBER = "line number"

_DEEPEST_KEY = 3
_MOST_CACHED = 1024
_FRACTIONS = (Confidence.BAR, Confidence.FRACTION, Confidence.SIDE)
_ITERATION_KINDS = ("iter", "iteration", "step", "heartbeat", "beat", "tick", "progress")
_MILESTONES = (*PHASES, "result", "finding", "start", "end", "summary", "config")
# Keys that say nothing of what a record is about. Any other, such as `width`, may be a table's column.
_BYSTANDERS = frozenset({"ev", "event", "type", "ok", "status", "pid", "host", "device", "loss", MISMATCH})
# These keys hold the time of day in some scripts and a duration in others; the value tells which.
_CLOCK_OR_DURATION = ("time", "wall_time", "walltime", "time_s", "time_ms", "Time")


@dataclass(frozen=True, eq=False)
class Schema:
    """How to read one kind of line."""

    kind: LineKind
    # Field to key; the key of a nested value is its dotted path.
    keys: Mapping[str, str]
    # Name in `Iteration.texts` to key.
    hashes: Mapping[str, str] = field(default_factory=dict)
    unit: str = "ms"
    timing: Timing = Timing.DURATION
    warnings: tuple[str, ...] = ()
    # The time is given as iterations a second.
    is_rate: bool = False
    # A counter with a fraction, such as `epoch 0.25`, is read in millionths.
    is_decimal: bool = False
    # The clock's smallest step.
    tick_ms: float = 0.0

    @property
    def confidence(self) -> Confidence:
        return self.kind.confidence

    @property
    def is_told_by_its_end(self) -> bool:
        return "end" in self.keys and self.confidence in _FRACTIONS

    def read(self, values: Mapping[str, Any], tagged_rank: str | None) -> Iteration:
        keys = self.keys
        case = coerce.as_label(values[keys["case"]]) if "case" in keys else None
        rank = coerce.as_label(values[keys["rank"]]) if "rank" in keys else None
        end = self.counter(values[keys["end"]]) if "end" in keys else None
        kind = self.kind._replace(end=end) if end is not None and self.is_told_by_its_end else self.kind
        return Iteration(
            SeriesKey(kind, case, None if kind.label == LINE_NUMBER else rank or tagged_rank),
            self.counter(values[keys["i"]]) if "i" in keys else NO_COUNTER,
            self.milliseconds(values[keys["ms"]]) if "ms" in keys else math.nan,
            coerce.as_time(values[keys["t"]]) if "t" in keys else math.nan,
            {name: text for name, key in self.hashes.items() if (text := coerce.as_hash(values[key]))},
            end,
        )

    def counter(self, value: Any) -> int:
        return round(float(value) * 1e6) if self.is_decimal else coerce.as_counter(value)

    def milliseconds(self, value: Any) -> float:
        if self.timing == Timing.CLOCK:
            return coerce.as_clock(value)
        if self.is_rate:
            return 1000 / (coerce.as_number(value) or math.nan)
        return coerce.as_milliseconds(value, MILLISECONDS_PER[self.unit])


class SchemaFinder:
    """Remembers its answer for each set of keys, since a script prints few."""

    def __init__(self, overrides: Overrides) -> None:
        self._maps = overrides.maps
        self._known: dict[tuple[object, ...], Schema | None] = {}

    def find(self, values: Mapping[str, Any]) -> Schema | None:
        """The schema of a flattened object, or None when it is no iteration."""
        kind = _kind_of(values)
        is_native = kind == "iter" and "ev" in values
        if kind and not is_native and not self._may_be_iteration(kind, values):
            return None
        clocks = () if is_native else _clocks_in(values)
        signature = (is_native, kind in _ITERATION_KINDS, clocks, *values)
        if signature not in self._known:
            if len(self._known) >= _MOST_CACHED:
                self._known.clear()
            self._known[signature] = self._choose(self._meanings(values, clocks), is_native, values)
        schema = self._known[signature]
        if schema and schema.confidence == Confidence.COUNTED:
            return None if coerce.as_counter(values[schema.keys["i"]]) == NO_COUNTER else schema
        return schema

    def _may_be_iteration(self, kind: str, values: Mapping[str, Any]) -> bool:
        is_mapped = any(mapped.key in values for mapped in self._maps)
        return kind in _ITERATION_KINDS or (kind not in _MILESTONES and (is_mapped or "ev" not in values))

    def _meanings(self, values: Mapping[str, Any], clocks: tuple[str, ...]) -> dict[str, KeyMeaning]:
        meanings = {}
        for key in values:
            leaf = key.rpartition(".")[2]
            guess = KeyMeaning("t", 1) if key in clocks else meaning_of(leaf) or _meaning_of_path(key)
            told = next((mapped for mapped in self._maps if mapped.key in (key, leaf)), None)
            if told:
                unit = told.unit or (guess.unit if guess else None) or "ms"
                meanings[key] = KeyMeaning(told.field, -1, unit)
            elif guess and all(mapped.field != guess.field for mapped in self._maps):
                meanings[key] = guess
        return meanings

    def _choose(
        self, meanings: dict[str, KeyMeaning], is_native: bool, values: Mapping[str, Any]
    ) -> Schema | None:
        rivals = _best_keys(meanings, is_native)
        keys = {name: candidates[0] for name, candidates in rivals.items()}
        confidence = Confidence.NATIVE if is_native else _foreign_confidence(keys, meanings, values)
        if confidence is None:
            return None
        duration = meanings[keys["ms"]] if "ms" in keys else KeyMeaning("ms", unit="ms")
        warnings = [_rivalry(name, candidates) for name, candidates in rivals.items() if len(candidates) > 1]
        if duration.unit is None and not _states_its_unit(values[keys["ms"]]):
            warnings.append(no_unit(keys["ms"]))
        hashes = _hash_keys(keys, meanings, MISMATCH in values)
        may_be_banner = confidence == Confidence.COUNTED and not (hashes or self._maps)
        is_banner = may_be_banner and any(map(BANNER.search, values))
        timing = self._timing(keys, duration)
        tick_ms = _tick_ms(values[keys["t"]]) if timing == Timing.TIMESTAMP else 0.0
        kind = LineKind(confidence, is_banner=is_banner)
        return Schema(kind, keys, hashes, duration.unit or "s", timing, tuple(warnings), tick_ms=tick_ms)

    def _timing(self, keys: Mapping[str, str], duration: KeyMeaning) -> Timing:
        if "ms" not in keys:
            return Timing.TIMESTAMP if "t" in keys else Timing.DURATION
        if any(mapped.total for mapped in self._maps):
            return Timing.TOTAL
        if duration.may_be_total:
            return Timing.TOTAL_IF_RISING
        is_guess = duration.priority >= GUESS and may_be_total(keys["ms"])
        return Timing.TOTAL_IF_PROPORTIONAL if is_guess else Timing.DURATION


def flattened(record: dict[str, Any], depth: int = _DEEPEST_KEY) -> dict[str, Any]:
    """The object with its nested values under dotted keys."""
    if depth == 1 or dict not in map(type, record.values()):
        return record
    flat = {}
    for key, value in record.items():
        if type(value) is dict:
            flat.update({f"{key}.{inner}": item for inner, item in flattened(value, depth - 1).items()})
        else:
            flat[key] = value
    return flat


def no_unit(key: str) -> str:
    key = one_line(key, 60)
    return f'"{key}" has no unit and is read as seconds; if not, use --map ms={key}:ms.'


def _tick_ms(time: object) -> float:
    """A time with no fraction is in whole seconds, unless it is too large for that."""
    return 1.0 if "." in str(time) or coerce.as_time(time) > 1e11 else 1000.0


def _kind_of(values: Mapping[str, Any]) -> str | None:
    return coerce.as_kind(values.get("ev") or values.get("event") or values.get("type"))


def _clocks_in(values: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple([key for key in _CLOCK_OR_DURATION if key in values and coerce.is_time_of_day(values[key])])


def _states_its_unit(value: object) -> bool:
    return math.isfinite(coerce.as_milliseconds(value, math.nan))


def _meaning_of_path(key: str) -> KeyMeaning | None:
    """For {"latency_ms": {"value": 3}}, where the outer key has the meaning."""
    outer, _, leaf = key.rpartition(".")
    return meaning_of(outer.rpartition(".")[2]) if leaf == "value" else None


def _best_keys(meanings: Mapping[str, KeyMeaning], is_native: bool) -> dict[str, list[str]]:
    """For each field, the keys that share the lowest priority number."""
    by_field: dict[str, dict[tuple[int, int], list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, meaning in meanings.items():
        # The native form has its own names, so a far-fetched one there is something else.
        is_far_fetched = meaning.priority >= (QUALIFIED_HASH if meaning.field == "digest" else GUESS)
        if meaning.field != OTHER_HASH and not (is_native and is_far_fetched):
            by_field[meaning.field][meaning.priority, key.count(".")].append(key)
    return {name: ranked[min(ranked)] for name, ranked in by_field.items()}


def _foreign_confidence(
    keys: Mapping[str, str], meanings: Mapping[str, KeyMeaning], values: Mapping[str, Any]
) -> Confidence | None:
    priority = {name: meanings[key].priority for name, key in keys.items()}
    is_declared = min(priority.values(), default=0) < 0 or _kind_of(values) in _ITERATION_KINDS
    has_columns = not is_declared and not _BYSTANDERS.issuperset(values.keys() - meanings.keys())
    if "i" in keys and not (has_columns and priority["i"] >= LIST_INDEX):
        stands_alone = priority["i"] < 0 or (priority["i"] < GUESS and "." not in keys["i"])
        return Confidence.COUNTED if stands_alone or "ms" in keys or "digest" in keys else None
    if priority.get("ms", GUESS) < GUESS or ("ms" in keys and "i" in keys):
        return Confidence.TABULAR if has_columns else Confidence.UNCOUNTED
    # A hash beside other things is more often some file's than an iteration's.
    return Confidence.UNCOUNTED if priority.get("digest", GUESS) < GUESS and not has_columns else None


def _hash_keys(
    keys: Mapping[str, str], meanings: Mapping[str, KeyMeaning], has_mismatch: bool
) -> dict[str, str]:
    hashes = {DIGEST: keys["digest"]} if "digest" in keys else {}
    others = [key for key, meaning in meanings.items() if meaning.field in ("digest", OTHER_HASH)]
    hashes |= {key: key for key in others[:MOST_HASHES] if key not in (keys.get("digest"), DIGEST)}
    return hashes | ({MISMATCH: MISMATCH} if has_mismatch else {})


def _rivalry(name: str, candidates: list[str]) -> str:
    first, second = (one_line(key, 60) for key in candidates[:2])
    return (
        f'Both "{first}" and "{second}" could be {name}; the first is read. Use --map {name}=KEY to choose.'
    )
