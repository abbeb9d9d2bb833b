"""Where the value after a label starts and ends: in quotes, as a word, or as the rest of a line."""

import re
from typing import Literal

from triage.report.redaction.search_block import SearchBlock
from triage.report.redaction.secret_values import is_ordinary
from triage.text.secret_names import name_certainty

# How far a value without quotes reaches.
Extent = Literal["word", "parameter", "cookies", "unbroken", "line"]
Range = tuple[int, int]

_LONGEST = 8192
_QUOTED = re.compile(
    rb'''(?:[bBrRuUfF]{1,2}|\$)?(?:"""(.*?)"""|\'\'\'(.*?)\'\'\''''
    rb"""|"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.|'')*)'|'([^'\n]*)'"""
    # Within a JSON string, or a string of a program.
    rb"""|\\+"([^"\n]*?)\\+"|\\+'([^'\n]*?)\\+')""",
    re.DOTALL,
)
# A quote that closes the label's string, as in `input("Password: ")`, or one that is never closed.
_CLOSING_QUOTE = re.compile(rb"""\\*["'](?:[ ,)\]}\r\n]|\.\w+\(|\Z)""")
_OPEN_QUOTE = re.compile(rb"""\\*["']""")
_NEXT_STRING = re.compile(rb"""\s*(?:[+\\]\s*)?(?=[bB]?["'])""")
_NEXT_ITEM = re.compile(rb"""\\*["'],\s*(?=\\*["'])""")
_CHARACTER = rb"""(?:[^\s"'\\\x00-\x1f]|\\[^\s"'nrtu\\]|\\\\(?!["'\\])|\\u(?!001b)|["'](?=\w))"""
_UNQUOTED = {
    # Up to the next pair of a connection string.
    "word": re.compile(rb"(?:(?![;&,][A-Za-z_][\w.-]*=|</|&&)%s)+" % _CHARACTER),
    "parameter": re.compile(rb"(?:(?![&#<>])%s)+" % _CHARACTER),
    "cookies": re.compile(rb"%s+(?:(?<=;) %s+)*" % (_CHARACTER, _CHARACTER)),
    "unbroken": re.compile(rb"(?:(?!;[A-Z][A-Za-z]{3,}=)[^\s\x00-\x1f])+(?=[ \t]*(?:[\r\n#]|\Z))"),
    # Up to a comment or the next label.
    "line": re.compile(rb"[^\s\x00-\x1f]+(?: (?![#;|(-]|[\w.-]+[:=])[^\s\x00-\x1f]+)*"),
}
_SCHEME = re.compile(rb"(?:bearer|basic|token|apikey|api-key|negotiate|ntlm|bot) +(?=\S)", re.IGNORECASE)
_EXPRESSION = re.compile(rb"([A-Za-z_]\w*(?:(?:\.|->|::)[A-Za-z_]\w*)*)(?:([(\[])|([,)])|(?!\S))")
_OBJECTS = (b"self", b"args", b"cfg", b"config", b"opts", b"options", b"os", b"settings")
_NOT_A_VALUE = re.compile(rb"""\$[({]|\{\{|[(\[{](?:["'\s)\]}]|\Z)|--?[A-Za-z][a-z-]*(?:[\s=]|\Z)""")


def value_ranges(block: SearchBlock, start: int, extent: Extent) -> list[Range]:
    """Several only for a string that a program writes in pieces."""
    data, limit = block.data, min(start + _LONGEST, len(block.data))
    if block.code:
        text_end = block.code.text_end(start)
        if text_end is None:
            return _string_pieces(data, start, limit)
        limit = min(limit, text_end)
    if _CLOSING_QUOTE.match(data, start, limit):
        return []
    if quoted := _QUOTED.match(data, start, limit):
        return [_without_scheme(data, *quoted.span(quoted.lastindex or 0))]
    if opened := _OPEN_QUOTE.match(data, start, limit):
        start, extent = opened.end(), "word"
    return _unquoted(data, _without_scheme(data, start, limit)[0], limit, extent)


def list_items(block: SearchBlock, start: int) -> list[Range]:
    """The strings of a list, of which the first is at `start`."""
    items: list[Range] = []
    while ranges := value_ranges(block, start, "word"):
        items += ranges
        following = _NEXT_ITEM.match(block.data, ranges[-1][1])
        if following is None:
            break
        start = following.end()
    return items


def _string_pieces(data: bytes, start: int, limit: int) -> list[Range]:
    pieces = []
    while quoted := _QUOTED.match(data, start, limit):
        pieces.append(_without_scheme(data, *quoted.span(quoted.lastindex or 0)))
        following = _NEXT_STRING.match(data, quoted.end(), limit)
        if following is None or quoted[0].endswith((b'"""', b"'''")):
            break
        start = following.end()
    return pieces


def _without_scheme(data: bytes, start: int, end: int) -> Range:
    scheme = _SCHEME.match(data, start, end)
    return scheme.end() if scheme else start, end


def _unquoted(data: bytes, start: int, limit: int, extent: Extent) -> list[Range]:
    if _NOT_A_VALUE.match(data, start, limit) or _is_expression(data, start, limit):
        return []
    found = _UNQUOTED[extent].match(data, start, limit) or _UNQUOTED["word"].match(data, start, limit)
    if found is None:
        return []
    # What closes the list, the call or the command around it.
    closers = b",;\\" if extent in ("line", "unbroken") else b",;)]}\\"
    return [(start, start + len(found[0].rstrip(closers)))]


def _is_expression(data: bytes, start: int, limit: int) -> bool:
    """Code that a traceback or a test runner quotes: `getpass()`, `args.password`, `f(token=token)`."""
    found = _EXPRESSION.match(data, start, limit)
    if found is None:
        return False
    names = re.split(rb"\.|->|::", found[1])
    if len(names) > 1 and names[0] in _OBJECTS:
        return True
    if not is_ordinary(found[1].decode().replace("64", "")):
        return False
    if found[2]:
        return re.match(rb"[^\n]*[)\]]|.\s*$", data[found.start(2) : limit], re.MULTILINE) is not None
    return (len(names) > 1 or bool(found[3])) and name_certainty(names[-1].decode()) is not None
