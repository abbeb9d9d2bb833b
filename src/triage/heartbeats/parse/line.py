"""The general path: any line, judged by itself."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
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
from triage.heartbeats.parse.plain_text import (
    LONGEST_PLAIN_LINE,
    PlainLine,
    glued_lines,
    match_pattern,
    match_plain,
    pairs_in,
)
from triage.heartbeats.parse.rank_prefix import has_launcher_tag, tagged_rank
from triage.heartbeats.parse.reading import Reading
from triage.heartbeats.parse.schema import Schema, SchemaFinder, flattened
from triage.heartbeats.parse.suspect_lines import suspicions_in
from triage.heartbeats.rows import FEWEST_LINES, Confidence, Iteration, LineKind, SeriesKey
from triage.text.margins import without_margin
from triage.text.sanitize import ESCAPE_SEQUENCE, one_line

TOO_LONG = f"Records longer than {LONGEST_LINE >> 20} MiB were skipped; the raw output still has them."
TOO_DEEP = f"Records nested deeper than {DEEPEST_NESTING} were skipped; the raw output still has them."

_MOST_SCHEMAS = 256
# As a traceback quotes it: indented, with its brace in a call, an assignment or a `return`.
_SOURCE_LINE = re.compile(r"[ >] {3}[^{]*(?:[(=]|return )")


class JsonObject(NamedTuple):
    """A JSON object that is no iteration. With a `confidence`, it is one until surer lines turn up."""

    fields: dict[str, Any]
    rank: str | None
    offset: int
    # Where the line that completed it starts, which is its place among the iterations.
    position: int
    confidence: Confidence | None = None


class LineParser:
    """Collects what its lines hold until `StreamParser` takes it."""

    def __init__(self, overrides: Overrides) -> None:
        self.iterations: dict[SeriesKey, tuple[list[int], list[Iteration]]] = defaultdict(lambda: ([], []))
        self.found: list[JsonObject] = []
        self.readings: dict[LineKind, Reading] = defaultdict(Reading)
        # The first line with a nan, and the first that says FAILED.
        self.suspect_lines: dict[str, str] = {}
        self.has_launcher_tags = False
        # Off once the repro or the user has declared what progress is.
        self.infers = not (overrides.maps or overrides.pattern)
        self.malformed = 0
        self.malformed_example: str | None = None
        self.limits_passed: list[str] = []
        self.schemas = SchemaFinder(overrides)
        self._overrides = overrides
        self._kept: Counter[Schema] = Counter()
        self._noted: set[Schema] = set()
        self._indented: IndentedObject | None = None

    @property
    def remarks(self) -> tuple[int, ...]:
        """Changes whenever there is something new to tell that is no row and no object."""
        return (self.malformed, len(self.suspect_lines), self.has_launcher_tags)

    @property
    def is_inside_object(self) -> bool:
        return self._indented is not None

    def has_room_for(self, schema: Schema) -> bool:
        """Whether another object of this schema would be kept whole, besides being an iteration."""
        if schema not in self._kept and len(self._kept) >= _MOST_SCHEMAS:
            return False
        most = FEWEST_LINES[Confidence.TABULAR] if schema.confidence == Confidence.TABULAR else 1
        return self._kept[schema] < most

    def forget(self, kinds: Iterable[LineKind]) -> None:
        self._noted.clear()
        for kind in kinds:
            del self.readings[kind]

    def parse(self, raw: bytes, offset: int) -> None:
        if len(raw) > LONGEST_LINE:
            self.skip_long_line(raw)
            return
        line = _text_of(raw)
        for suspicion in suspicions_in(line[:LONGEST_PLAIN_LINE]):
            self.suspect_lines.setdefault(suspicion, one_line(line, 160))
        if "[" in line and not self.has_launcher_tags:
            self.has_launcher_tags = has_launcher_tag(line)
        pattern = self._overrides.pattern
        if not pattern and not self._indented and (record := flat_object(line)):
            self._add_object(record, None, offset, offset)
        elif parts := glued_lines(line):
            for part in parts:
                self.parse(part.encode(errors="surrogateescape"), offset)
                offset += len(part)
        elif pattern and (plain := match_pattern(pattern, line)):
            self._add_plain(plain, line, offset)
        elif "{" in line:
            self._parse_braced(line, offset)
        elif line and not line.isspace() and not self._parse_plain(line, offset):
            self._continues_object(line, offset)

    def offer_to_object(self, raw: bytes, offset: int) -> None:
        """For a line whose counters have been read already, but which may belong to an indented object."""
        if (line := _text_of(raw)).strip():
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
        elif (is_broken and not _SOURCE_LINE.match(without_margin(line))) or (
            not objects and line.lstrip().startswith("{") and "{'" not in line
        ):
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
        found = match_plain(line, self.infers)
        for plain in found:
            self._add_plain(plain, line, offset)
        return any(not plain.schema.kind.is_inferred for plain in found)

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
        self._add_iteration(plain.schema, iteration, offset, line)

    def _add_object(self, record: dict[str, Any], rank: str | None, offset: int, position: int) -> None:
        values = flattened(record)
        schema = self.schemas.find(values)
        if schema is None:
            self.found.append(JsonObject(record, as_label(record.get("rank")) or rank, offset, position))
            if self.infers and "ev" not in record:
                self._add_counters_of(values, rank, position)
            return
        # A summary or a table can look like iterations. The first lines are kept, in case they were none.
        if schema.confidence != Confidence.NATIVE and self.has_room_for(schema):
            self._kept[schema] += 1
            self.found.append(JsonObject(record, rank, offset, position, schema.confidence))
        self._add_iteration(schema, schema.read(values, rank), position)

    def _add_counters_of(self, values: dict[str, Any], rank: str | None, offset: int) -> None:
        """Its keys are none that we know, but one of its numbers may still count up."""
        line = " ".join(
            f"{key}={value}" for key, value in values.items() if type(value) is int or key == "epoch"
        )
        for plain in match_plain(line, infers=True):
            if plain.schema.kind.is_inferred:
                self._add_iteration(plain.schema, plain.schema.read(plain.values(line), rank), offset, line)

    def _add_iteration(self, schema: Schema, iteration: Iteration, offset: int, line: str = "") -> None:
        if schema not in self._noted:
            if len(self._noted) >= _MOST_SCHEMAS:
                self._noted.clear()
            self._noted.add(schema)
            self.readings[schema.kind].note(schema, line)
        offsets, iterations = self.iterations[iteration.series_key]
        offsets.append(offset)
        iterations.append(iteration)

    def _count_malformed(self, text: str, limit: str | None = None) -> None:
        self.malformed += 1
        if self.malformed_example is None:
            self.malformed_example = one_line(text[:400])
        if limit and limit not in self.limits_passed:
            self.limits_passed.append(limit)


def _text_of(raw: bytes) -> str:
    # Bytes that are no UTF-8 stay distinct, so two cases never merge. 0xB5 is the unit's µ in Latin-1.
    line = raw.decode(errors="surrogateescape").replace("\udcb5", "µ")
    return (ESCAPE_SEQUENCE.sub("", line) if "\x1b" in line else line).lstrip("\ufeff\0")
