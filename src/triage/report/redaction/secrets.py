"""Secrets that are known by value, and so are replaced wherever they turn up."""

import base64
import json
import re
from collections.abc import Container, Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

from triage.report.redaction.finders import (
    SHORTEST_VALUE,
    Finder,
    Search,
    by_regex,
    by_value,
    by_values,
    word_start,
)
from triage.report.redaction.secret_values import could_be_secret, is_ordinary, looks_random
from triage.text.sanitize import one_line
from triage.text.secret_names import Certainty, name_certainty

# Enough to take the value of a variable for a secret whatever its name is.
_RANDOM = re.compile(
    r"(?=.*[a-z].*[a-z])(?=.*[A-Z].*[A-Z])(?=.*\d.*\d)(?=.*[A-Za-z0-9]{16})[\w+=-][\w+/=-]{19,}"
)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_SHORTEST_LINE = 16

# A variable or an option, and its value.
Named = tuple[str, str]


def secret_finders(secrets: Iterable[Named], evidence: Container[bytes] = ()) -> list[Finder]:
    names = {value: name for name, value in reversed(list(secrets))}
    return [
        Finder(f"the value of {name}", "secret", search, value=as_bytes(value))
        for value, name in reversed(names.items())
        if _is_known_alone(value, evidence)
        for search in _searches(value)
    ]


def one_finder_for(secrets: Iterable[Named], evidence: Container[bytes]) -> list[Finder]:
    """Its time does not grow with their number. With no secret, there is no finder."""
    values = [value for _, value in secrets if _is_known_alone(value, evidence)]
    texts = {text for value in values for text in (*spellings(value), *_in_base64(value))}
    return (
        [Finder("values that have a secret's label elsewhere", "secret", by_values(texts))] if texts else []
    )


def _is_known_alone(value: str, evidence: Container[bytes]) -> bool:
    """A secret that is also a word of the `evidence` is left to its label, which marks where it stands."""
    return len(value) >= SHORTEST_VALUE and (as_bytes(value) not in evidence or looks_random(value))


def secrets_in_variables(variables: Iterable[Named]) -> Iterator[Named]:
    for name, value in variables:
        value, certainty = value.strip(), name_certainty(name)
        if certainty and could_be_secret(value, certainty) and is_secret_anywhere(value, certainty):
            yield name, value
            lines = map(str.strip, value.splitlines())
            yield from ((name, line) for line in lines if len(line) >= _SHORTEST_LINE)
        elif len(value) < 4096 and _RANDOM.fullmatch(value) and looks_random(value):
            yield name, value
        for password in _URL_PASSWORD.findall(value):
            if could_be_secret(password, "certain"):
                yield from ((name, password), (name, unquote(password)))


def is_secret_anywhere(value: str, certainty: Certainty) -> bool:
    """Anything less is a weak guess, which is replaced only beside its label."""
    if certainty == "certain" or looks_random(value):
        return True
    return len(value) >= (8 if certainty == "likely" else 12) and not is_ordinary(value)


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


def _searches(value: str) -> Iterator[Search]:
    """A number or a short word may be part of a longer one."""
    for spelling in spellings(value):
        if value.isdigit():
            yield by_regex(spelling, word_start(spelling, rb"A-Za-z0-9.") + rb"(?![A-Za-z0-9]|\.\d)")
        elif value.isalpha() and len(value) < 12:
            yield by_regex(spelling, word_start(spelling) + rb"(?![A-Za-z])")
        else:
            yield by_value(spelling)
    yield from map(by_value, _in_base64(value))


def _in_base64(value: str) -> list[bytes]:
    """Without its last character, which depends on what follows."""
    return [base64.b64encode(as_bytes(value)).rstrip(b"=")[:-1]] if len(value) >= 12 else []
