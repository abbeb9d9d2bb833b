"""The general path: any line, judged by itself."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from triage.heartbeats.overrides import Overrides
from triage.heartbeats.parse.coerce import as_label
from triage.heartbeats.parse.json_scan import (
    DEEPEST_NESTING,
    LONGEST_LINE,
    IndentedObject,
    flat_object,
    is_too_deep,
    python_dict_in,
    scan_line,
)
from triage.heartbeats.parse.plain_text import PlainLine, match_pattern, match_plain, pairs_in
from triage.heartbeats.parse.rank_prefix import tagged_rank
from triage.heartbeats.parse.schema import Schema, SchemaFinder, flattened
from triage.heartbeats.rows import FEWEST_LINES, Confidence, Iteration, SeriesKey, Total
from triage.text.sanitize import ESCAPE_SEQUENCE, one_line

TOO_LONG = f"Records longer than {LONGEST_LINE >> 20} MiB were skipped; the raw output still has them."
TOO_DEEP = f"Records nested deeper than {DEEPEST_NESTING} were skipped; the raw output still has them."

_MOST_SCHEMAS = 256
_MOST_WARNINGS = 8


class JsonObject(NamedTuple):
    """A JSON object that is no iteration. With a `confidence`, it is one until surer lines turn up."""

    fields: dict[str, Any]
    rank: str | None
    offset: int
    # Where the line that completed it starts, which is its place among the iterations.
    position: int
    confidence: Confidence | None = None


@dataclass
class Reading:
    """How the lines of one confidence were read. The first line with a field decides what is said of it."""

    mapping: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    duration_key: str = ""
    unit: str = "ms"
    total: Total = Total.NO

    def note(self, schema: Schema) -> None:
        if "ms" in schema.keys and "ms" not in self.mapping:
            self.duration_key, self.unit, self.total = (
                one_line(schema.keys["ms"], 60),
                schema.unit,
                schema.total,
            )
            is_plain = self.duration_key in ("ms", f"X {self.unit}") and self.duration_key.endswith(self.unit)
            self.mapping["ms"] = self.duration_key if is_plain else f"{self.duration_key} ({self.unit})"
        for name, key in schema.keys.items():
            self.mapping.setdefault(name, one_line(key, 60))
        fresh = [warning for warning in schema.warnings if warning not in self.warnings]
        self.warnings = (self.warnings + fresh)[:_MOST_WARNINGS]


class LineParser:
    """Collects what its lines hold until `StreamParser` takes it."""

    def __init__(self, overrides: Overrides) -> None:
        self.iterations: dict[SeriesKey, tuple[list[int], list[Iteration]]] = defaultdict(lambda: ([], []))
        self.found: list[JsonObject] = []
        self.readings: dict[Confidence, Reading] = defaultdict(Reading)
        self.malformed = 0
        self.malformed_example: str | None = None
        self.limits_passed: list[str] = []
        self.schemas = SchemaFinder(overrides)
        self._overrides = overrides
        self._kept: Counter[Schema] = Counter()
        self._noted: set[Schema] = set()
        self._indented: IndentedObject | None = None

    @property
    def is_inside_object(self) -> bool:
        return self._indented is not None

    def has_room_for(self, schema: Schema) -> bool:
        """Whether another object of this schema would be kept whole, besides being an iteration."""
        if schema not in self._kept and len(self._kept) >= _MOST_SCHEMAS:
            return False
        return self._kept[schema] < (
            FEWEST_LINES[Confidence.TABULAR] if schema.confidence == Confidence.TABULAR else 1
        )

    def parse(self, raw: bytes, offset: int) -> None:
        if len(raw) > LONGEST_LINE:
            self.skip_long_line(raw)
            return
        # Bytes that are no UTF-8 stay distinct, so two cases never merge. 0xB5 is the unit's µ in Latin-1.
        line = raw.decode(errors="surrogateescape").replace("\udcb5", "µ")
        if "\x1b" in line:
            line = ESCAPE_SEQUENCE.sub("", line)
        line = line.lstrip("\ufeff\0")
        pattern = self._overrides.pattern
        if not pattern and not self._indented and (record := flat_object(line)):
            self._add_object(record, None, offset, offset)
        elif pattern and (plain := match_pattern(pattern, line)):
            self._add_plain(plain, line, offset)
        elif "{" in line:
            self._parse_braced(line, offset)
        elif line and not line.isspace() and not self._parse_plain(line, offset):
            self._continues_object(line, offset)

    def skip_long_line(self, head: bytes) -> None:
        self._count_malformed(head[:400].decode(errors="replace"), TOO_LONG)

    def finish(self) -> None:
        """An indented object that is still open will not be completed."""
        unfinished, self._indented = self._indented, None
        if unfinished and unfinished.has_members:
            self._count_malformed(unfinished.text)

    def _parse_braced(self, line: str, offset: int) -> None:
        if is_too_deep(line):
            self._count_malformed(line, TOO_DEEP)
            return
        objects, start, _, is_broken = scan_line(line)
        if not objects and not is_broken and (printed := python_dict_in(line)):
            is_heartbeat = "ev" in printed or self.schemas.find(flattened(printed))
            objects, start = [printed] if is_heartbeat else [], line.index("{")
        if not objects and not is_broken and self._parse_plain(line, offset):
            return
        if self._indented and not self._is_iteration(objects) and self._continues_object(line, offset):
            return
        rank = tagged_rank(line, start)
        for record in objects:
            self._add_object(record, rank, offset, offset)
        if IndentedObject.is_opened_by(line):
            self._indented = IndentedObject(line, offset)
        elif is_broken or (not objects and line.lstrip().startswith("{") and "{'" not in line):
            self._count_malformed(line)

    def _is_iteration(self, objects: list[dict[str, Any]]) -> bool:
        return len(objects) == 1 and self.schemas.find(flattened(objects[0])) is not None

    def _parse_plain(self, line: str, offset: int) -> bool:
        if self._overrides.maps and not line.lstrip().startswith('"'):
            pairs = pairs_in(line)
            is_mapped = any(mapped.key in pairs for mapped in self._overrides.maps)
            if is_mapped and (schema := self.schemas.find(pairs)):
                self._add_iteration(schema, schema.read(pairs, tagged_rank(line, len(line))), offset)
                return True
        if plain := match_plain(line):
            self._add_plain(plain, line, offset)
        return plain is not None

    def _continues_object(self, line: str, offset: int) -> bool:
        indented = self._indented
        if indented is None or not indented.take(line):
            self.finish()
            return False
        if indented.is_complete:
            self._indented = None
            limit = TOO_LONG if indented.is_too_long else TOO_DEEP if is_too_deep(indented.text) else None
            record = None if limit else indented.decode()
            if record is None:
                self._count_malformed(indented.text, limit)
            elif record:
                rank = tagged_rank(indented.opening, len(indented.opening))
                self._add_object(record, rank, indented.offset, offset)
        return True

    def _add_plain(self, plain: PlainLine, line: str, offset: int) -> None:
        iteration = plain.schema.read(plain.values(line), tagged_rank(line, len(line)))
        self._add_iteration(plain.schema, iteration, offset)

    def _add_object(self, record: dict[str, Any], rank: str | None, offset: int, position: int) -> None:
        values = flattened(record)
        schema = self.schemas.find(values)
        if schema is None:
            self.found.append(JsonObject(record, as_label(record.get("rank")) or rank, offset, position))
            return
        # A summary or a table can look like iterations. The first lines are kept, in case they were none.
        if schema.confidence != Confidence.NATIVE and self.has_room_for(schema):
            self._kept[schema] += 1
            self.found.append(JsonObject(record, rank, offset, position, schema.confidence))
        self._add_iteration(schema, schema.read(values, rank), position)

    def _add_iteration(self, schema: Schema, iteration: Iteration, offset: int) -> None:
        if schema not in self._noted and len(self._noted) < _MOST_SCHEMAS:
            self._noted.add(schema)
            self.readings[schema.confidence].note(schema)
        offsets, iterations = self.iterations[iteration.series_key]
        offsets.append(offset)
        iterations.append(iteration)

    def _count_malformed(self, text: str, limit: str | None = None) -> None:
        self.malformed += 1
        if self.malformed_example is None:
            self.malformed_example = one_line(text[:400])
        if limit and limit not in self.limits_passed:
            self.limits_passed.append(limit)
