"""Secrets that are known by their label, such as `password = ...`, in any syntax."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from triage.report.redaction.search_block import SearchBlock
from triage.report.redaction.secret_values import could_be_secret
from triage.report.redaction.value_syntax import Extent, Range, list_items, value_ranges
from triage.text.secret_names import Certainty, name_certainty

# Every noun of `secret_names` has one of these in it. What may not follow spares `tokenizer` and `path`.
_STEMS = {
    b"pass": rb"(?!ed|es|ing)",
    b"pw": b"",
    b"psk": b"",
    b"secret": b"",
    b"cred": b"",
    b"auth": rb"(?!or\b)",
    b"token": rb"""(?!iz|s(?:/|_per|["']?[:= ]+\d))""",
    b"bearer": b"",
    b"jwt": b"",
    b"cookie": b"",
    b"webhook": b"",
    b"pat": rb"(?![a-z])",
    b"pin": rb"(?![a-z_])",
    b"dsn": b"",
    b"sig": rb"(?:nature|(?![a-z]))",
    b"sess": b"",
    b"key": b"",
    b"salt": b"",
}
_QUOTE = rb"""\\*["']"""
_STRING_AHEAD = rb"(?=[bru]?%s)" % _QUOTE
# What stands between a label and its value. The first that matches counts.
_SEPARATORS = {
    "default": rb"""%s(?:,[^()]{0,200}?\bdefault ?= ?|\) or )%s|:[-=](?=[^\s}]+\})"""
    % (_QUOTE, _STRING_AHEAD),
    "entry": rb"(?:%s)?,?\s+(?:%s)?value(?:%s)?[:=] ?" % (_QUOTE, _QUOTE, _QUOTE),
    "pair": rb"%s,\s*%s" % (_QUOTE, _STRING_AHEAD),
    "block": rb": +[|>][+-]?\r?\n +",
    "typed": rb"(?:: ?[\w.]+(?:\[[\w., |]+\])?(?: \| none)? ?|\[\d*\] ?)= ?%s" % _STRING_AHEAD,
    "wrapped": rb"(?:%s\]?)? ?[:=] ?(?:secret\w*|str)?[(\[]\s*%s" % (_QUOTE, _STRING_AHEAD),
    "compared": rb"(?:%s\])? ?[=!]= ?%s|\(%s" % (_QUOTE, _STRING_AHEAD, _STRING_AHEAD),
    "assigned": rb"(?:%s)?\]?[ \t]*(?:=>|[:?]?=(?!=)|:(?!:)|%%3d)[ \t]*(?=\S)" % _QUOTE,
    "below": rb"(?:%s)?:[ \t]*\r?\n[ \t]+(?:- )?(?=[^\s:]+[ \t]*(?:[\r\n]|\Z))" % _QUOTE,
    "element": rb">(?=[^<>\n]+</)",
    "spaced": rb"(?: is:?)?[ \t]+(?:\\\r?\n[ \t]*)?(?=\S)",
}
# A figure is no secret. The regex passes over it, since a log may have `token_acc=0.5` on every line.
_NUMBER = rb"(?:-?\d+\.\d+(?:e[+-]?\d+)?|\d{1,3})"
_FIGURE = rb""" %s\s|["']?[:=] ?%s(?:\}?[\r\n]|, ["']| \||,? [\w./-]+[:=])""" % (_NUMBER, _NUMBER)
_AFTER_STEM = rb"[\w.-]{0,48}(?![\w.-])(?!%s)(?P<end>)(?:%s)" % (
    _FIGURE,
    b"|".join(b"(?P<%s>%s)" % (name.encode(), regex) for name, regex in _SEPARATORS.items()),
)
_LONGEST_NAME = 80
_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyz0123456789_.-"
# An escape or a colour code ends in letters and digits that are no part of the name.
_ESCAPE_BEFORE = re.compile(rb"(?<=\\)(?:[nrt]|u[0-9a-f]{4})|(?<=[\[;])\d{0,3}m(?=.)|(?<=%)(?:26|3f|20)")
_LINE_START = re.compile(rb"(?:\xef\xbb\xbf)?[ \t]*(?:export |- |[#;] ?)?")
_INDENTED = rb"[^\r\n]+(?:\r?\n {%d}[^\r\n]*)*"


class Labelled(NamedTuple):
    label: str
    certainty: Certainty
    label_start: int
    start: int
    end: int


def labelled_values(block: SearchBlock) -> Iterator[Labelled]:
    for stem, guard in _STEMS.items():
        if block.may_hold(stem):
            regex, position = re.compile(stem + guard + _AFTER_STEM), 0
            while found := regex.search(block.lowered, position):
                values = list(_values_after(block, found))
                # The separator may hold the next label.
                position = values[-1].end if values else found.end("end")
                yield from values


def checked(
    block: SearchBlock, label: str, certainty: Certainty, label_start: int, ranges: list[Range]
) -> Iterator[Labelled]:
    """Those ranges, if together they could be a secret."""
    value = b"".join(block.data[start:end] for start, end in ranges).decode(errors="replace")
    if could_be_secret(value, certainty):
        yield from (
            Labelled(label, certainty, label_start, start, end) for start, end in ranges if start < end
        )


def _values_after(block: SearchBlock, found: re.Match[bytes]) -> Iterator[Labelled]:
    data, start = block.data, _name_start(found.string, found.start())
    name = data[start : found.end("end")].decode()
    certainty = _certainty(name, data[max(start - 12, 0) : start])
    if certainty is None or name.endswith(".") or (name == "PASS" and found[0].startswith(b"pass:")):
        return
    ranges = _ranges(block, found, _extent(data, found, start, certainty))
    if ranges and _is_loose(data, found, start, ranges[0]):
        if certainty == "unlikely":
            return
        certainty = "possible" if certainty == "certain" else "unlikely"
    # The pieces of a string are one value, and the items of a list are several.
    for value in [[each] for each in ranges] if _opens_list(found) else [ranges]:
        yield from checked(block, name, certainty, start, value)


def _opens_list(found: re.Match[bytes]) -> bool:
    return found.lastgroup == "wrapped" and found[0].rstrip().endswith(b"[")


def _ranges(block: SearchBlock, found: re.Match[bytes], extent: Extent) -> list[Range]:
    data, start = block.data, found.end()
    if found.lastgroup == "block":
        lines = re.compile(_INDENTED % (len(found[0]) - len(found[0].rstrip(b" ")))).match(data, start)
        return [lines.span()] if lines else []
    if found.lastgroup == "default" and found["default"].startswith(b":"):
        return [(start, data.index(b"}", start))]
    if _opens_list(found):
        return list_items(block, start)
    return value_ranges(block, start, extent)


def _certainty(name: str, before: bytes) -> Certainty | None:
    """People write `API key` as two words."""
    word = re.search(rb"\b(api|access|secret|private|auth|license) \Z", before, re.IGNORECASE)
    # Within a connection string it is not the shell's working directory.
    if name == "PWD" and before.endswith(b";"):
        return "certain"
    return name_certainty(f"{word[1].decode()} {name}" if word else name)


def _name_start(lowered: bytes, stem: int) -> int:
    base = max(stem - _LONGEST_NAME, 0)
    start = base + len(lowered[base:stem].rstrip(_NAME_BYTES))
    escape = _ESCAPE_BEFORE.match(lowered, start)
    return min(escape.end(), stem) if escape else start


def _is_loose(data: bytes, found: re.Match[bytes], start: int, value: Range) -> bool:
    """Whether the two may only be neighbours, as in a sentence or in a list of names."""
    name = data[start : found.end("end")]
    if name.startswith(b"-"):
        return found.lastgroup == "pair" and data.startswith(b"-", value[0])
    if found.lastgroup == "pair":
        is_call = re.search(rb"(?:env|default|get|set)\w*\(\s*.\Z", data[max(start - 40, 0) : start])
        return not is_call
    if found.lastgroup == "spaced":
        return not data.endswith((b"ENV ", b"setenv ", b"define ", b"set "), 0, start)
    return found.lastgroup in ("compared", "below")


def _extent(data: bytes, found: re.Match[bytes], start: int, certainty: Certainty) -> Extent:
    if data.endswith((b"?", b"&", b"&amp;"), 0, start):
        return "parameter"
    if found[0].startswith(b"cookie:"):
        return "cookies"
    base = max(start - _LONGEST_NAME, 0)
    line_start = data.rfind(b"\n", base, start) + 1 or base
    is_setting = found.lastgroup == "assigned" and _LINE_START.fullmatch(data, line_start, start)
    if not is_setting or certainty != "certain":
        return "word"
    # An ini or YAML value may have spaces. After `NAME=value`, a shell's command may follow.
    return "unbroken" if found["assigned"] == b"=" else "line"
