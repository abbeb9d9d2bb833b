"""Bytes as people save them into text, and a child's text into something safe to show."""

import json
import re

ESCAPE_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links and the clipboard
    r"|\x1b[ -/]*[0-~]"
)
_INVISIBLE = re.compile("[\x07\x08\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def decode_text(data: bytes) -> str:
    """A small file's text, with no byte-order mark and with every line ending in a newline."""
    return _with_newlines(data.decode(json.detect_encoding(data), "replace"))


def printable(text: str) -> str:
    """Text that cannot move the cursor, retitle the window or reorder what is around it."""
    if text.isprintable():
        return text
    text = _INVISIBLE.sub("", ESCAPE_SEQUENCE.sub("", text))
    return _UNPRINTABLE.sub("\ufffd", _with_newlines(text)).expandtabs()


def one_line(text: str, limit: int = 200) -> str:
    """Printable text on a single line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: max(limit - 1, 0)] + "…"


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
