"""Bytes as people save them into text, and a child's text into something safe to show."""

from __future__ import annotations

import codecs
import re

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Which of four bytes are zero in ASCII text.
_ZERO_PATTERNS = {
    (False, True, True, True): "utf-32-le",
    (True, True, True, False): "utf-32-be",
    (False, True, False, True): "utf-16-le",
    (True, False, True, False): "utf-16-be",
}

ESCAPE_SEQUENCE = re.compile(
    r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]"  # colours and cursor moves
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # titles, links and the clipboard
    r"|\x1b[ -/]*[0-~]"
)
_MARGIN = re.compile(
    r"(?:\d{4}-\d\d-\d\dT[\d:.]+Z(?: |$))?"  # a CI job's or a container's timestamp
    r"(?:\[default\d+\]:|\[\d+,\d+\]<std(?:out|err)>:| {0,5}\d{1,5}:(?: |$))?"  # torchrun, mpirun, srun
    r"(?:\[rank\d+\]:(?: |$))?"  # torch.distributed
)
_INVISIBLE = re.compile("[\x07\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def wide_encoding(head: bytes) -> str | None:
    """The UTF-16 or UTF-32 codec of text that starts like this, or None for any other."""
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    sample = head[:256]
    quads = [tuple(byte == 0 for byte in sample[at : at + 4]) for at in range(0, len(sample) - 3, 4)]
    for pattern, encoding in _ZERO_PATTERNS.items():
        if quads.count(pattern) * 2 > len(quads):
            return encoding
    return None


def decode_text(data: bytes) -> str:
    """A small file's text, with no byte-order mark and with every line ending in a newline."""
    encoding = wide_encoding(data)
    text = data.decode(encoding, "replace") if encoding else decode_narrow(data.removeprefix(codecs.BOM_UTF8))
    return _with_newlines(text.lstrip("\ufeff"))


def decode_narrow(data: bytes) -> str:
    """UTF-8, or else the Windows code page."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def printable(text: str) -> str:
    """Text that cannot move the cursor, retitle the window or reorder what is around it."""
    if text.isprintable():
        return text
    text = _INVISIBLE.sub("", ESCAPE_SEQUENCE.sub("", text))
    return _UNPRINTABLE.sub("\ufffd", _with_newlines(text)).expandtabs()


def without_margin(line: str) -> str:
    """A line as the process wrote it, without what a launcher or a CI job puts before every line."""
    return _MARGIN.sub("", line, count=1)


def one_line(text: str, limit: int = 200) -> str:
    """Printable text on a single line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: max(limit - 1, 0)] + "…"


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
