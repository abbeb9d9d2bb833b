"""A command's words as one line, in which a label and its value can be found and then edited."""

import re
from collections.abc import Iterator, Sequence

from triage.report.redaction.secrets import as_bytes

_OPTION = re.compile(rb"[-+~]*[\w./-]+=|-[a-zA-Z]|")


class CommandLine:
    def __init__(self, words: Sequence[str]) -> None:
        self.data = b""
        # Each word as two ranges of `data`, between which a quote may have been added.
        self._ranges: list[tuple[range, range]] = []
        for before, word in zip(["", *words], map(as_bytes, words), strict=False):
            self._add(word, is_script=re.fullmatch(r"-[a-z]*c", before) is not None)

    def edited(self, edits: Sequence[tuple[int, int, bytes]]) -> Iterator[str]:
        """The words, with each range of `data` replaced."""
        for ranges in self._ranges:
            yield b"".join(self._edited(each, edits) for each in ranges).decode(errors="surrogateescape")

    def _add(self, word: bytes, is_script: bool) -> None:
        """Quotes show that a value reaches to the word's end. The script of `sh -c` has its own."""
        option = _OPTION.match(word)
        name, value = (word[: option.end()], word[option.end() :]) if option else (b"", word)
        quote = b""
        if not is_script and re.search(rb"""[\s;&,()\[\]{}\\"']""", value) and value[:1] not in b"\"'":
            quote = next((each for each in (b"'", b'"') if each not in value), b"")
        start = len(self.data)
        middle = start + len(name) + len(quote)
        self._ranges.append((range(start, start + len(name)), range(middle, middle + len(value))))
        self.data += name + quote + value + quote + b" "

    def _edited(self, part: range, edits: Sequence[tuple[int, int, bytes]]) -> bytes:
        pieces, done = [], part.start
        for start, end, replacement in edits:
            if part and start < part.stop and end > part.start:
                pieces += [self.data[done:start], replacement]
                done = end
        return b"".join([*pieces, self.data[done : part.stop]])
