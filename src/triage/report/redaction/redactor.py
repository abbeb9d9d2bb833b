"""Replaces what the finders find, in a string or a stream of any length, and keeps count."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from triage.report.redaction import identity
from triage.report.redaction.command_line import CommandLine
from triage.report.redaction.finders import Finder, Redaction, finds
from triage.report.redaction.json_lines import JsonLines, Piece
from triage.report.redaction.search_block import COLOUR, SearchBlock, Uncoloured
from triage.report.redaction.secret_values import could_be_secret
from triage.report.redaction.secrets import as_bytes
from triage.report.redaction.source_code import Syntax
from triage.text.sanitize import printable
from triage.text.secret_names import name_certainty

SECRET_STAND_IN = r"REDACTED(?:_\d+)?"
# No find is longer, so a block's last bytes are searched again with the next block.
OVERLAP = 64 << 10

_STAND_IN = re.compile(f"{SECRET_STAND_IN}|{identity.STAND_IN}".encode())
_HEX_BEFORE, _HEX_AFTER = re.compile(rb"[0-9a-fA-F]*\Z"), re.compile(rb"[0-9a-fA-F]*")
_LONGEST_DIGEST = 128
_LONGEST_LINE = 16 << 20
_MOST_NUMBERED = 10_000
_BY_KEY = Finder("values labelled as a password, token or key", "guess", lambda _: ())


class Redactor:
    """With no finders it changes nothing."""

    def __init__(self, finders: Sequence[Finder] = (), digests: Collection[bytes] = ()) -> None:
        self._finders = finders
        self._names = [each for each in finders if each.kind == "name"]
        self._secrets = [each for each in finders if each.kind != "name"]
        self._digests = digests
        self._numbers: dict[bytes, int] = {}
        self._texts: dict[tuple[str, str | None, Syntax], tuple[str, list[Redaction]]] = {}
        # Replacements so far, by what was replaced and its stand-in.
        self.counts: Counter[tuple[str, str]] = Counter()
        self.values_found: set[bytes | None] = set()

    @property
    def active(self) -> bool:
        return bool(self._finders)

    def text(self, text: str, key: str | None = None, syntax: Syntax = "text") -> str:
        """`key` names the value, and may be all that marks it as private."""
        if (text, key, syntax) not in self._texts:
            self._texts[text, key, syntax] = self._text(text, key, syntax)
        redacted, spans = self._texts[text, key, syntax]
        self._count(spans)
        return redacted

    def command(self, words: Sequence[str]) -> tuple[str, ...]:
        """One word may be the label of the next."""
        line = CommandLine(words)
        finders = [finder for finder in self._secrets if finder.kind != "pattern"]
        spans = self._spans(SearchBlock(line.data), finders)
        self._count(spans)
        edits = [(span.start, span.end, self._stand_in(line.data, span)) for span in spans]
        return tuple(map(self.text, line.edited(edits)))

    def stream(self, blocks: Iterable[bytes], syntax: Syntax = "text") -> Iterator[bytes]:
        if syntax in ("python", "c"):
            program = SearchBlock(b"".join(blocks), syntax)
            yield self._replace(program.data, self._spans(program, self._finders), is_json=False)
            return
        held = b""
        for block in blocks:
            searched = self._uncoloured(SearchBlock(held + block), self._secrets)
            data = searched.data
            cut = data.rfind(b"\n", 0, max(len(data) - OVERLAP, 0)) + 1
            finders: Sequence[Finder] = self._secrets
            if not cut and len(data) > _LONGEST_LINE:
                # Within a line, the cut could split a name too.
                cut, finders = len(data) - OVERLAP, self._finders
            spans = self._spans(searched, finders) if cut else []
            cut = next((span.end for span in spans if span.context < cut < span.end), cut)
            if spans or b"\x1b" in data or any(any(each.search(searched)) for each in self._names):
                yield self._redacted(data[:cut], [span for span in spans if span.end <= cut], syntax)
            else:
                yield data[:cut]
            held = data[cut:]
        yield self._redacted(held, self._spans(SearchBlock(held), self._secrets), syntax)

    def holds_secret(self, data: bytes, is_text: bool) -> bool:
        """For a file that a replacement would break: a binary one, or text that is packed."""
        finders = [each for each in self._secrets if is_text or each.kind != "guess"]
        spans = self._spans(SearchBlock(data), finders)
        self.values_found.update(span.finder.value for span in spans)
        return bool(spans)

    def private_range(self, data: bytes, position: int) -> tuple[int, int]:
        """The find that a cut at `position` would split, or else the empty range there."""
        spans = self._spans(SearchBlock(data), self._finders)
        split = (span for span in spans if span.context < position < span.end)
        return next(((span.context, span.end) for span in split), (position, position))

    def _redacted(self, data: bytes, secrets: Sequence[Redaction], syntax: Syntax) -> bytes:
        """Secrets go first, as one may have a name in it."""
        block = SearchBlock(self._without_home(self._replace(data, secrets, syntax == "json")))
        block = self._uncoloured(block, self._names)
        return self._replace(block.data, self._spans(block, self._names), is_json=False)

    def _without_home(self, data: bytes) -> bytes:
        for finder in self._names:
            if finder.regex and finder.stand_in:
                data, count = re.subn(finder.regex, finder.stand_in.encode(), data)
                self.counts += Counter({(finder.what, finder.stand_in): count})
        return data

    def _uncoloured(self, block: SearchBlock, finders: Sequence[Finder]) -> SearchBlock:
        """Drops the colour codes of a line only where they split a find, as `grep --color` does."""
        plain = Uncoloured(block)
        spans = self._spans(plain, finders) if b"\x1b" in block.data else []
        if not spans:
            return block
        lines, number, done = block.data.split(b"\n"), 0, 0
        for span in spans:
            number, done = number + plain.data.count(b"\n", done, span.start), span.start
            if plain.data[span.context : span.end] not in lines[number]:
                lines[number] = COLOUR.sub(b"", lines[number])
        return SearchBlock(b"\n".join(lines))

    def _text(self, text: str, key: str | None, syntax: Syntax) -> tuple[str, list[Redaction]]:
        data = as_bytes(text)
        spans = self._spans(SearchBlock(data, syntax), self._finders, self._found_by_key(text, key))
        if spans:
            edits = [(Piece(span.start, span.end), self._stand_in(data, span)) for span in spans]
            text = _edited(data, edits).decode(errors="surrogateescape")
        # A report drops colour codes, which joins a secret that they had split.
        if (plain := printable(text)) != text and (again := self._text(plain, key, syntax))[1]:
            return again[0], spans + again[1]
        return text, spans

    def _found_by_key(self, text: str, key: str | None) -> Iterator[Redaction]:
        if key is None or not self.active:
            return
        data, label = as_bytes(text), b'"%s": "' % as_bytes(key)
        if (certainty := name_certainty(key)) and could_be_secret(text, certainty):
            yield Redaction(0, len(data), 0, _BY_KEY)
        for span in self._spans(SearchBlock(label + data), self._names):
            if span.start == len(label):
                yield Redaction(0, span.end - len(label), 0, span.finder)

    def _spans(
        self, block: SearchBlock, finders: Sequence[Finder], more: Iterable[Redaction] = ()
    ) -> list[Redaction]:
        """In order, with those that overlap made one."""
        found = [span for finder in finders for span in finds(block, finder)]
        spans: list[Redaction] = []
        for span in sorted([*found, *more], key=lambda span: (span.start, -span.end)):
            if self._stays(block.data, span):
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
        return bool(before and after and data[before.start() : after.end()] in self._digests)

    def _replace(self, data: bytes, spans: Sequence[Redaction], is_json: bool) -> bytes:
        edits: list[tuple[Piece, bytes]] = []
        lines = JsonLines(data, is_json)
        for span in spans:
            # A name is made of plain characters, so it cannot break the JSON around it.
            is_name = span.finder.kind == "name"
            if pieces := [Piece(span.start, span.end)] if is_name else lines.pieces(span.start, span.end):
                edits += [(piece, self._stand_in(data, span)) for piece in pieces]
                self._count([span])
        return _edited(data, edits) if edits else data

    def _stand_in(self, data: bytes, span: Redaction) -> bytes:
        if span.finder.stand_in:
            return span.finder.stand_in.replace("-", "_" if span.in_code else "-").encode()
        value = span.finder.value or data[span.start : span.end]
        if value not in self._numbers and len(self._numbers) >= _MOST_NUMBERED:
            return b"REDACTED"
        return b"REDACTED_%d" % self._numbers.setdefault(value, len(self._numbers) + 1)

    def _count(self, spans: Iterable[Redaction]) -> None:
        for span in spans:
            self.counts[span.finder.what, span.finder.stand_in or "REDACTED_n"] += 1
            self.values_found.add(span.finder.value)


def _edited(data: bytes, edits: Iterable[tuple[Piece, bytes]]) -> bytes:
    parts, done = [], 0
    for piece, stand_in in edits:
        parts += [data[done : piece.start], b'"%s"' % stand_in if piece.quoted else stand_in]
        done = max(done, piece.end)
    return b"".join([*parts, data[done:]])
