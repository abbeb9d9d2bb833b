"""Replaces what the finders find, in a string or a stream of any length, and keeps count."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from triage.report.redaction import identity
from triage.report.redaction.finders import Finder, SearchBlock
from triage.report.redaction.json_lines import JsonLine, Piece
from triage.report.redaction.secrets import as_bytes
from triage.text.sanitize import printable

SECRET_STAND_IN = r"REDACTED(?:_\d+)?"
# No find is longer, so a block's last bytes are searched again with the next block.
OVERLAP = 64 << 10

_STAND_IN = re.compile(f"{SECRET_STAND_IN}|{identity.STAND_IN}".encode())
_HEX_BEFORE, _HEX_AFTER = re.compile(rb"[0-9a-fA-F]*\Z"), re.compile(rb"[0-9a-fA-F]*")
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")
_COLOUR_IN_A_WORD = re.compile(rb"\x1b(?<=[!-~]\x1b)\[[0-9;]*[mK][!-~]")
_LONGEST_DIGEST = 128
_LONGEST_LINE = 16 << 20
_MOST_NUMBERED = 10_000


class Redaction(NamedTuple):
    start: int
    end: int
    # The start of the label or other text that it was known by.
    context: int
    finder: Finder


class Redactor:
    """With no finders it changes nothing."""

    def __init__(self, finders: Sequence[Finder] = (), digests: Collection[bytes] = ()) -> None:
        self._finders = finders
        self._digests = digests
        self._numbers: dict[bytes, int] = {}
        self._texts: dict[tuple[str, str | None], tuple[str, list[Redaction]]] = {}
        # Replacements so far, by what was replaced and its stand-in.
        self.counts: Counter[tuple[str, str]] = Counter()

    @property
    def active(self) -> bool:
        return bool(self._finders)

    def text(self, text: str, key: str | None = None) -> str:
        """`key` names the value, and may be all that marks it as private."""
        if (text, key) not in self._texts:
            self._texts[text, key] = self._text(text, key)
        redacted, spans = self._texts[text, key]
        self._count(spans)
        return redacted

    def stream(self, blocks: Iterable[bytes], is_json: bool = False) -> Iterator[bytes]:
        held = b""
        for block in blocks:
            data = self._uncoloured(held + block)
            cut = data.rfind(b"\n", 0, max(len(data) - OVERLAP, 0)) + 1
            if not cut and len(data) > _LONGEST_LINE:
                cut = len(data) - OVERLAP
            spans = self._spans(data) if cut else []
            cut = next((span.end for span in spans if span.context < cut < span.end), cut)
            yield self._replace(data[:cut], [span for span in spans if span.end <= cut], is_json)
            held = data[cut:]
        yield self._replace(held, self._spans(held), is_json)

    def holds_secret(self, data: bytes) -> bool:
        """For a binary file, which a replacement would break."""
        block = SearchBlock(data)
        return any(any(each.search(block)) for each in self._finders if each.kind in ("secret", "pattern"))

    def private_range(self, data: bytes, position: int) -> tuple[int, int]:
        """The find that a cut at `position` would split, or else the empty range there."""
        split = (span for span in self._spans(data) if span.context < position < span.end)
        return next(((span.context, span.end) for span in split), (position, position))

    def _uncoloured(self, data: bytes) -> bytes:
        """Drops the colour codes of a line only where they split a secret, as `grep --color` does."""
        if not self.active or not _COLOUR_IN_A_WORD.search(data):
            return data
        plain = _COLOUR.sub(b"", data)
        lines, numbers = data.split(b"\n"), set[int]()
        number = done = 0
        for span in self._spans(plain):
            number, done = number + plain.count(b"\n", done, span.start), span.start
            if plain[span.context : span.end] not in lines[number]:
                numbers.add(number)
        for number in numbers:
            lines[number] = _COLOUR.sub(b"", lines[number])
        return b"\n".join(lines)

    def _text(self, text: str, key: str | None) -> tuple[str, list[Redaction]]:
        before = b"" if key is None else b'"%s": "' % as_bytes(key)
        data = before + as_bytes(text)
        spans = [
            span._replace(start=max(span.start, len(before)))
            for span in self._spans(data)
            if span.end > len(before)
        ]
        if spans:
            edits = [(Piece(span.start, span.end), self._stand_in(data, span)) for span in spans]
            text = _edited(data, edits)[len(before) :].decode(errors="surrogateescape")
        # A report drops colour codes, which joins a secret that they had split.
        if (plain := printable(text)) != text and self._spans(as_bytes(plain)):
            text, more = self._text(plain, key)
            spans += more
        return text, spans

    def _spans(self, data: bytes) -> list[Redaction]:
        """In order, with those that overlap made one."""
        block = SearchBlock(data)
        found = [
            Redaction(start, end, context, each)
            for each in self._finders
            for context, start, end in each.search(block)
        ]
        spans: list[Redaction] = []
        for span in sorted(found, key=lambda span: (span.start, -span.end)):
            if self._stays(data, span):
                continue
            if spans and span.start < spans[-1].end:
                last = spans.pop()
                finder = span.finder if last.finder.kind == "name" and span.end > last.end else last.finder
                span = Redaction(last.start, max(last.end, span.end), min(last.context, span.context), finder)
            spans.append(span)
        return spans

    def _stays(self, data: bytes, span: Redaction) -> bool:
        """A stand-in stays, and so does a digest, unless it is the value of a known secret."""
        if _STAND_IN.fullmatch(data, span.start, span.end):
            return True
        if span.finder.kind == "secret" or not _HEX_AFTER.fullmatch(data, span.start, span.end):
            return False
        before = _HEX_BEFORE.search(data, max(span.start - _LONGEST_DIGEST, 0), span.start)
        after = _HEX_AFTER.match(data, span.end, span.end + _LONGEST_DIGEST)
        return (
            before is not None and after is not None and data[before.start() : after.end()] in self._digests
        )

    def _replace(self, data: bytes, spans: Sequence[Redaction], is_json: bool) -> bytes:
        edits: list[tuple[Piece, bytes]] = []
        lines = _Lines(data, is_json)
        for span in spans:
            # A name is made of plain characters, so it cannot break the JSON around it.
            pieces = [Piece(span.start, span.end)] if span.finder.kind == "name" else lines.pieces(span)
            if pieces:
                edits += [(piece, self._stand_in(data, span)) for piece in pieces]
                self._count([span])
        return _edited(data, edits) if edits else data

    def _stand_in(self, data: bytes, span: Redaction) -> bytes:
        if span.finder.stand_in:
            return span.finder.stand_in.encode()
        value = span.finder.value or data[span.start : span.end]
        if value not in self._numbers and len(self._numbers) >= _MOST_NUMBERED:
            return b"REDACTED"
        return b"REDACTED_%d" % self._numbers.setdefault(value, len(self._numbers) + 1)

    def _count(self, spans: Iterable[Redaction]) -> None:
        for span in spans:
            self.counts[span.finder.what, span.finder.stand_in or "REDACTED_n"] += 1


class _Lines:
    """Splits spans, which come in order, at line ends and then fits them to each line's JSON."""

    def __init__(self, data: bytes, is_json: bool) -> None:
        self._data, self._is_json = data, is_json
        self._start = self._end = -1
        self._line = JsonLine(b"", False)

    def pieces(self, span: Redaction) -> list[Piece]:
        pieces, start = [], span.start
        while start < span.end:
            if start > self._end:
                self._enter(start)
            offset, end = self._start, min(span.end, self._end)
            for first, last, quoted in self._line.pieces(start - offset, end - offset) if start < end else ():
                pieces.append(Piece(first + offset, last + offset, quoted))
            start = self._end + 1
        return pieces

    def _enter(self, position: int) -> None:
        self._start = self._data.rfind(b"\n", 0, position) + 1
        end = self._data.find(b"\n", position)
        self._end = len(self._data) if end < 0 else end
        self._line = JsonLine(self._data[self._start : self._end], self._is_json)


def _edited(data: bytes, edits: Iterable[tuple[Piece, bytes]]) -> bytes:
    parts, done = [], 0
    for piece, stand_in in edits:
        parts += [data[done : piece.start], b'"%s"' % stand_in if piece.quoted else stand_in]
        done = max(done, piece.end)
    return b"".join([*parts, data[done:]])
