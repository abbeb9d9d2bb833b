"""From one line, which of its bytes may change without changing how the general path reads it."""

import re
import string
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from triage.heartbeats.parse.json_scan import is_too_deep, may_hold_python_dict, python_as_json, scan_line
from triage.heartbeats.parse.line import LineParser
from triage.heartbeats.parse.plain_text import DIGITS_IN_NAMES, glued_lines, match_plain
from triage.heartbeats.parse.rank_prefix import TextRange, rank_span, tagged_rank
from triage.heartbeats.parse.schema import LINE_NUMBER, Schema, SchemaFinder, flattened
from triage.heartbeats.rows import SeriesKey
from triage.heartbeats.vectorized.template import ColumnReader, LineTemplate
from triage.text.sanitize import ESCAPE_SEQUENCE

_WORD = string.digits + string.ascii_letters + "_-"
_HEX = string.hexdigits
_TOKEN = re.compile(r'"(?P<key>[^"]*)"\s*:\s*|"(?P<text>[^"]*)"|(?P<number>-?\d[-+.\deE]*)|(?P<null>null)')
_UNFORESEEABLE = re.compile(r"[\\\0\x9b\ufeff\ufffd]")
_READABLE_NUMBER = re.compile(r"[ -~]{1,60}")
_READABLE_COUNTER = re.compile(r"[0-9]{1,18}|[0-9]{1,3}(?:,[0-9]{3}){1,5}")
_READABLE_HASH = re.compile(r"[\w-]{1,256}", re.ASCII)


class _LineParts(NamedTuple):
    """One counter of a line without its escape sequences. Spans are places in that text."""

    schema: Schema
    series_key: SeriesKey
    # By key. A key whose value is null has none.
    spans: dict[str, TextRange]
    tag: TextRange | None
    # Places whose digits are part of the line's meaning, and places where a zero would be invalid.
    fixed: frozenset[int] = frozenset()
    leading: frozenset[int] = frozenset()
    # The keys whose letters may change too.
    worded: frozenset[str] = frozenset()


def infer_template(raw: bytes, general: LineParser, reads_plain: bool) -> LineTemplate | None:
    """None for a line whose like the general path must read."""
    if _UNFORESEEABLE.search(raw.decode(errors="replace")):
        return None
    line, places = _without_escapes(raw.decode())
    if glued_lines(line):
        return None
    take_apart = partial(_take_apart, schemas=general.schemas, infers=general.infers)
    counters = take_apart(line) if "{" in line or reads_plain else None
    if counters is None or not all(_is_readable(line, places, parts) for parts in counters):
        return None
    alphabet = _WORD if "{" in line else _HEX
    fixed = {at for parts in counters for at in parts.fixed}
    if "{" not in line:
        fixed.update(_inside(match.span() for match in DIGITS_IN_NAMES.finditer(line)))
    leading = {at for parts in counters for at in parts.leading}
    lowest, spread = np.frombuffer(raw, np.uint8).copy(), np.zeros(len(raw), np.uint8)
    for at in range(len(line)):
        if _may_vary(line, at, string.digits) and at not in fixed:
            least = ord("1" if at in leading else "0")
            lowest[places[at]], spread[places[at]] = least, ord("9") - least
    worded = _inside(parts.spans[key] for parts in counters for key in parts.worded)
    word_columns = np.array([places[at] for at in worded if _may_vary(line, at, alphabet)], np.intp)
    lowest[word_columns], spread[word_columns] = 0, 255
    readers = tuple(_reader(raw, places, parts, take_apart) for parts in counters)
    word_bytes = np.isin(np.arange(256), list(alphabet.encode()))
    return LineTemplate(raw, readers, lowest, spread, word_columns, word_bytes)


def _reader(
    raw: bytes, places: list[int], parts: _LineParts, take_apart: Callable[[str], list[_LineParts] | None]
) -> ColumnReader:
    schema, spans = parts.schema, parts.spans

    @lru_cache(maxsize=1)
    def series_key_of(other: bytes) -> SeriesKey:
        counters = take_apart(ESCAPE_SEQUENCE.sub("", other.decode())) or ()
        same = (each for each in counters if each.schema.kind == schema.kind)
        return next(same, parts).series_key

    def columns_of(keys: Iterable[tuple[str, str]]) -> dict[str, slice]:
        present = ((name, spans[key]) for name, key in keys if key in spans)
        return {name: slice(places[start], places[end - 1] + 1) for name, (start, end) in present}

    names = ("case", "rank", "end") if schema.is_told_by_its_end else ("case", "rank")
    labels = [spans.get(schema.keys.get(name, "")) for name in names]
    label_columns = np.array([places[at] for at in _inside([*labels, parts.tag])], np.intp)
    numbers = columns_of(item for item in schema.keys.items() if item[0] in ("i", "ms", "t", "end"))
    return ColumnReader(raw, schema, series_key_of, label_columns, numbers, columns_of(schema.hashes.items()))


def _without_escapes(line: str) -> tuple[str, list[int]]:
    """The visible text, and the byte of the line at which each of its characters starts."""
    hidden = set(_inside(match.span() for match in ESCAPE_SEQUENCE.finditer(line)))
    visible = [at for at in range(len(line)) if at not in hidden]
    first_bytes = [0, *accumulate(len(char.encode()) for char in line)]
    return "".join([line[at] for at in visible]), [first_bytes[at] for at in visible]


def _take_apart(line: str, schemas: SchemaFinder, infers: bool) -> list[_LineParts] | None:
    if "{" in line:
        as_json = python_as_json(line) if may_hold_python_dict(line) else line
        parts = _json_parts(as_json, schemas) if len(as_json) == len(line) else None
        return [parts] if parts else None
    rank, tag = tagged_rank(line, len(line)), rank_span(line, len(line))
    return [
        _LineParts(
            plain.schema,
            plain.schema.read(plain.values(line), rank).series_key,
            plain.spans,
            None if plain.schema.kind.label == LINE_NUMBER else tag,
            worded=frozenset(plain.schema.hashes.values()),
        )
        for plain in match_plain(line, infers)
    ]


def _json_parts(line: str, schemas: SchemaFinder) -> _LineParts | None:
    if is_too_deep(line):
        return None
    objects, start, end, is_broken = scan_line(line)
    if len(objects) != 1 or is_broken or "{" in line[:start] + line[end:]:
        return None
    values = flattened(objects[0])
    schema = schemas.find(values)
    if schema is None:
        return None
    tokens = list(_TOKEN.finditer(line, start, end))
    found = {key: _value_token(key, tokens) for key in {*schema.keys.values(), *schema.hashes.values()}}
    used = {key: token for key, token in found.items() if token}
    if len(used) < len(found) or not all(_is_plain_hash(used[key]) for key in schema.hashes.values()):
        return None
    kind = _value_token("ev", tokens)
    fixed = [token.span() for token in tokens if token["key"] is not None or token is kind]
    numbers = [token for token in tokens if token["number"]]
    leading = [token.start() + token[0].startswith("-") for token in numbers if re.match(r"-?\d\d", token[0])]
    texts = {*schema.hashes.values(), schema.keys.get("case"), schema.keys.get("rank")}
    return _LineParts(
        schema=schema,
        series_key=schema.read(values, tagged_rank(line, start)).series_key,
        spans={key: token.span(token.lastgroup or 0) for key, token in used.items() if not token["null"]},
        tag=rank_span(line, start),
        fixed=frozenset(_inside(fixed)),
        leading=frozenset(leading),
        worded=frozenset(key for key, token in used.items() if key in texts and token["text"]),
    )


def _value_token(path: str, tokens: list[re.Match[str]]) -> re.Match[str] | None:
    """The value right after the one key that ends this dotted path."""
    named = [
        at for at, token in enumerate(tokens[:-1]) if token["key"] and f".{path}".endswith(f".{token['key']}")
    ]
    if len(named) != 1:
        return None
    key, value = tokens[named[0] : named[0] + 2]
    return value if value.start() == key.end() and value["key"] is None else None


def _is_plain_hash(token: re.Match[str]) -> bool:
    """Python spells some numbers in another way than they were printed."""
    return token["number"] is None or token["number"].isdigit()


def _is_readable(line: str, places: list[int], parts: _LineParts) -> bool:
    spans = [(start, end) for start, end in parts.spans.values() if start < end]
    # An escape sequence inside a value would shift its columns.
    if any(places[end - 1] - places[start] != end - 1 - start for start, end in spans):
        return False
    keys = parts.schema.keys
    rules = [
        (keys.get("i"), _READABLE_NUMBER if parts.schema.is_decimal else _READABLE_COUNTER),
        (keys.get("ms"), _READABLE_NUMBER),
        (keys.get("t"), _READABLE_NUMBER),
        *((key, _READABLE_HASH) for key in parts.schema.hashes.values()),
    ]
    return all(rule.fullmatch(line, *parts.spans[key]) for key, rule in rules if key in parts.spans)


def _may_vary(line: str, at: int, alphabet: str) -> bool:
    return line[at] in alphabet and line[at : at + 2].lower() != "0x"


def _inside(spans: Iterable[TextRange | None]) -> list[int]:
    return [at for span in spans if span for at in range(*span)]
