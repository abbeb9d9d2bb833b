"""Secrets that are known by value: those of the environment and of the command line."""

from __future__ import annotations

import base64
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote, quote_plus, unquote

from triage.report.redaction.finders import Finder, Search, by_regex, by_value, word_start
from triage.text.sanitize import one_line

_SECRET_NAME = re.compile(
    r"(token|secrets?|passw(or)?d|passphrase|credentials?|apikey)(?![a-z])"
    r"|(?<![a-z])(keys?|pass|auth|authorization|pat|cookie|dsn|webhook|creds)(?![a-z])|_pwd$",
    re.IGNORECASE,
)
# These say where a secret is, or how it is used.
_POINTER_NAME = re.compile(
    r"[_-](file|path|dir|sock|type|mode|method|name|len|length|size|dim)$", re.IGNORECASE
)
_SETTING = re.compile(
    r"true|false|yes|no|on|off|none|null|unset|auto|default|\d{0,3}|\{[\w-]+\}|\$.*", re.IGNORECASE
)
_RANDOM = re.compile(
    r"(?=.*[a-z].*[a-z])(?=.*[A-Z].*[A-Z])(?=.*\d.*\d)(?=.*[A-Za-z0-9]{16})[\w+=-][\w+/=-]{19,}"
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_SHORTEST_ALONE = 6
_SHORTEST_LINE = 16

# A variable or an option, and its value.
Named = tuple[str, str]


def secret_finders(candidates: Iterable[Named]) -> list[Finder]:
    finders = []
    for name, value in dict.fromkeys(secret for pair in candidates for secret in _secrets_in(*pair)):
        finders += [
            Finder(f"the value of {name}", "secret", search, value=as_bytes(value))
            for search in _searches(name, value)
        ]
    return finders


def named_in_command(words: Sequence[str]) -> Iterator[Named]:
    """The values of `--api-key VALUE`, `--token=VALUE` and `PASSWORD=VALUE`, also within `sh -c '...'`."""
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        name, equals, value = word.partition("=")
        if re.fullmatch(r"[\w-]+", name) and _is_secret_name(name):
            if equals:
                yield name, value
            elif name.startswith("--") and not following.startswith("-"):
                yield name, following
        if " " in word and (inner := shell_words(word)) != [word]:
            yield from named_in_command(inner)


def shell_words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def spellings(value: str) -> list[bytes]:
    """As it stands, and as JSON, Python, a URL or a shell would write it."""
    as_json = json.dumps(value)[1:-1]
    texts = [
        value,
        as_json,
        as_json.replace("/", "\\/"),
        json.dumps(as_json)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        repr(value)[1:-1],
        json.dumps(repr(value)[1:-1])[1:-1],
        value.replace("'", "'\"'\"'"),
        quote(as_bytes(value), safe=""),
        quote_plus(as_bytes(value)),
        one_line(value, len(value) + 1),
    ]
    return list(dict.fromkeys(filter(None, map(as_bytes, texts))))


def as_bytes(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None and not _POINTER_NAME.search(name)


def _secrets_in(name: str, value: str) -> Iterator[Named]:
    value = value.strip()
    if _is_secret_name(name) and not _is_setting(name, value):
        yield name, value
        yield from (
            (name, line.strip()) for line in value.splitlines() if len(line.strip()) >= _SHORTEST_LINE
        )
    elif len(value) < 4096 and _RANDOM.fullmatch(value):
        yield name, value
    for password in _URL_PASSWORD.findall(value):
        yield from ((name, password), (name, unquote(password)))


def _is_setting(name: str, value: str) -> bool:
    if "passw" in name.lower() and value.startswith("$"):
        return re.fullmatch(r"\$\{?[A-Z_]+\}?", value) is not None
    return _SETTING.fullmatch(value) is not None


def _searches(name: str, value: str) -> Iterator[Search]:
    """A short value could be an ordinary word or number, so the shorter it is, the more context it needs."""
    for spelling in spellings(value):
        if len(value) < _SHORTEST_ALONE:
            label = re.escape(as_bytes(name)) + rb"""\\?["']?[ :=]+\\?["']?"""
            yield by_regex(spelling, b"%s(%s)(?![A-Za-z0-9])" % (label, re.escape(spelling)))
        elif value.isdigit():
            yield by_regex(spelling, word_start(spelling, rb"A-Za-z0-9.") + rb"(?![A-Za-z0-9]|\.\d)")
        elif value.isalpha() and len(value) < 12:
            yield by_regex(spelling, word_start(spelling) + rb"(?![A-Za-z])")
        else:
            yield by_value(spelling)
    if len(value) >= 12:
        yield by_value(base64.b64encode(as_bytes(value)).rstrip(b"=")[:-1])
