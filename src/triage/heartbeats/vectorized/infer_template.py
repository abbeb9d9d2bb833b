"""From one line, which of its bytes may change without changing how the general path reads it."""

from __future__ import annotations

import re
import string
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from triage.heartbeats.parse.json_scan import is_too_deep, may_hold_python_dict, python_as_json, scan_line
from triage.heartbeats.parse.plain_text import match_plain
from triage.heartbeats.parse.rank_prefix import TextRange, rank_span, tagged_rank
from triage.heartbeats.parse.schema import Schema, SchemaFinder, flattened
from triage.heartbeats.rows import SeriesKey
from triage.heartbeats.vectorized.template import LineTemplate
from triage.text.sanitize import ESCAPE_SEQUENCE

_WORD = string.digits + string.ascii_letters + "_-"
_HEX = string.hexdigits
_TOKEN = re.compile(r'"(?P<key>[^"]*)"\s*:\s*|"(?P<text>[^"]*)"|(?P<number>-?\d[-+.\deE]*)|(?P<null>null)')
_UNFORESEEABLE = re.compile(r"[\\\0\x9b\ufeff\ufffd]")
_READABLE_NUMBER = re.compile(r"[ -~]{1,60}")
_READABLE_COUNTER = re.compile(r"[0-9]{1,18}")
_READABLE_HASH = re.compile(r"[\w-]{1,256}", re.ASCII)


class _LineParts(NamedTuple):
    """A line without its escape sequences, taken apart. Spans are places in that text."""

    schema: Schema
    series_key: SeriesKey
    # By key. A key whose value is null has none.
    spans: dict[str, TextRange]
    tag: TextRange | None
    # Places whose digits are part of the line's meaning, and places where a zero would be invalid.
    fixed: frozenset[int]
    leading: frozenset[int]
    # The keys whose letters may change too, and to which.
    worded: frozenset[str]
    alphabet: str


def infer_template(raw: bytes, schemas: SchemaFinder, reads_plain: bool) -> LineTemplate | None:
    """None for a line that is no iteration, or whose like the general path must read."""
    if _UNFORESEEABLE.search(raw.decode(errors="replace")):
        return None
    line, places = _without_escapes(raw.decode())
    parts = _take_apart(line, schemas) if "{" in line or reads_plain else None
    if parts is None or not _is_readable(line, parts):
        return None
    schema, spans = parts.schema, parts.spans
    if any(
        places[end - 1] - places[start] != end - 1 - start for start, end in spans.values() if start < end
    ):
        return None

    @lru_cache(maxsize=1)
    def series_key_of(other: bytes) -> SeriesKey:
        same = _take_apart(ESCAPE_SEQUENCE.sub("", other.decode()), schemas)
        return (same or parts).series_key

    def columns_of(keys: Iterable[tuple[str, str]]) -> dict[str, slice]:
        present = ((name, spans[key]) for name, key in keys if key in spans)
        return {name: slice(places[start], places[end - 1] + 1) for name, (start, end) in present}

    labels = [spans.get(schema.keys.get(name, "")) for name in ("case", "rank")]
    words = [at for at in _inside(spans[key] for key in parts.worded) if _may_vary(line, at, parts.alphabet)]
    lowest, spread = _ranges(raw, {places[at]: low for at, low in _digit_floors(line, parts).items()})
    word_columns = np.array([places[at] for at in words], np.intp)
    lowest[word_columns], spread[word_columns] = 0, 255
    return LineTemplate(
        example=raw,
        schema=schema,
        series_key_of=series_key_of,
        lowest=lowest,
        spread=spread,
        word_columns=word_columns,
        word_bytes=np.isin(np.arange(256), list(parts.alphabet.encode())),
        label_columns=np.array([places[at] for at in _inside([*labels, parts.tag])], np.intp),
        numbers=columns_of(item for item in schema.keys.items() if item[0] in ("i", "ms", "t")),
        hashes=columns_of(schema.hashes.items()),
    )


def _without_escapes(line: str) -> tuple[str, list[int]]:
    """The visible text, and the byte of the line at which each of its characters starts."""
    hidden = set(_inside(match.span() for match in ESCAPE_SEQUENCE.finditer(line)))
    visible = [at for at in range(len(line)) if at not in hidden]
    first_bytes = [0, *accumulate(len(char.encode()) for char in line)]
    return "".join([line[at] for at in visible]), [first_bytes[at] for at in visible]


def _take_apart(line: str, schemas: SchemaFinder) -> _LineParts | None:
    if may_hold_python_dict(line):
        as_json = python_as_json(line)
        return _json_parts(as_json, schemas) if len(as_json) == len(line) else None
    if "{" in line:
        return _json_parts(line, schemas)
    plain = match_plain(line)
    if plain is None:
        return None
    series_key = plain.schema.read(plain.values(line), tagged_rank(line, len(line))).series_key
    worded, nowhere = frozenset(plain.schema.hashes.values()), frozenset[int]()
    # The digits of a name such as sha256 are part of the name.
    fixed = frozenset(
        _inside(match.span() for match in re.finditer(r"(?i)(?<=sha|crc|xxh)\d+|(?<=md)5", line))
    )
    return _LineParts(
        plain.schema, series_key, plain.spans, rank_span(line, len(line)), fixed, nowhere, worded, _HEX
    )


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
        alphabet=_WORD,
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


def _is_readable(line: str, parts: _LineParts) -> bool:
    keys = parts.schema.keys
    rules = [(keys.get("i"), _READABLE_COUNTER), (keys.get("ms"), _READABLE_NUMBER)]
    rules += [
        (keys.get("t"), _READABLE_NUMBER),
        *((key, _READABLE_HASH) for key in parts.schema.hashes.values()),
    ]
    return all(rule.fullmatch(line, *parts.spans[key]) for key, rule in rules if key in parts.spans)


def _may_vary(line: str, at: int, alphabet: str) -> bool:
    return line[at] in alphabet and line[at : at + 2].lower() != "0x"


def _digit_floors(line: str, parts: _LineParts) -> dict[int, str]:
    """For each digit that may change, the least it may be."""
    digits = (
        at for at, char in enumerate(line) if char in string.digits and line[at : at + 2].lower() != "0x"
    )
    return {at: "1" if at in parts.leading else "0" for at in digits if at not in parts.fixed}


def _ranges(raw: bytes, floors: dict[int, str]) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    lowest, spread = np.frombuffer(raw, np.uint8).copy(), np.zeros(len(raw), np.uint8)
    for at, floor in floors.items():
        lowest[at], spread[at] = ord(floor), ord("9") - ord(floor)
    return lowest, spread


def _inside(spans: Iterable[TextRange | None]) -> list[int]:
    return [at for span in spans if span for at in range(*span)]
