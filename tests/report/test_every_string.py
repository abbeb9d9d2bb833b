"""Redaction reaches every string of every record, whatever its field is called and however it is typed."""

import dataclasses
import types
from collections.abc import Mapping
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import pytest
from report.made_sessions import MadeSession, members

from triage.model import journal
from triage.model.blocks import Block, Folded, Table
from triage.model.finding import CAUSE, Finding
from triage.model.plan import Hook, Plan
from triage.model.serialization import decode, encode
from triage.report.bundle import write_bundle
from triage.report.report_data import Privacy
from triage.session.layout import Header
from triage.session.reader import SessionReader

SECRET = "kumquat7"


@dataclasses.dataclass
class Hooks:
    commands: Mapping[Hook, str]


def planted(hint, inside=()):
    """A value of the type with every field filled, and the secret in every free string."""
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is Any:
        return {SECRET: [SECRET, {"deeper": SECRET}]}
    if origin is Literal:
        return arguments[-1]
    if origin in (Union, types.UnionType):
        return planted(arguments[0], inside)
    if origin is Mapping:
        return {planted(arguments[0]): planted(arguments[1], inside)}
    if origin:
        kinds = get_args(Block) if arguments[0] == Block else [kind for kind in arguments if kind is not ...]
        items = tuple(planted(kind, inside) for kind in kinds if inside.count(kind) < 2)
        return frozenset(items) if origin is frozenset else items
    if dataclasses.is_dataclass(hint):
        hints = get_type_hints(hint)
        return hint(
            **{field.name: planted(hints[field.name], (*inside, hint)) for field in dataclasses.fields(hint)}
        )
    return SECRET if hint is str else hint(1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return MadeSession(tmp_path_factory.mktemp("sessions")).end()


def records(folder, *patterns):
    reader = SessionReader(folder)
    return Privacy(patterns=patterns).records(reader.read_all(), reader)


def test_no_record_keeps_the_secret(folder):
    redacting = records(folder, SECRET)
    kinds = (Header, Plan, *journal.RECORD_TYPES.values())
    cleaned = {kind.__name__: str(encode(redacting.clean(planted(kind)))) for kind in kinds}

    assert str(encode(planted(journal.Found))).count(SECRET) > 30
    assert {name: text for name, text in cleaned.items() if SECRET in text} == {}


def test_fixed_words_stay_even_if_a_pattern_matches_them(folder):
    redacting = records(folder, "[a-z-]{3,}")
    for kind in (Header, *journal.RECORD_TYPES.values()):
        decode(kind, encode(redacting.clean(planted(kind))))
    assert redacting.clean(Hooks({"reset": SECRET})).commands["reset"].startswith("REDACTED")


def test_no_member_of_a_bundle_has_a_secret_from_a_hook_a_finding_or_a_repros_block(tmp_path):
    made = MadeSession(tmp_path, environment={"HF_TOKEN": SECRET * 3}, reset=f"reset {SECRET * 3}")
    table = Table(("Name",), [(f"planted {SECRET * 3}",)])
    made.trial(beats=[{"ev": "finding", "text": "sent", "blocks": [encode(table)]}])
    found = Finding(
        "later", f"it is {SECRET * 3}", CAUSE, blocks=(Folded("f", [table]),), data={"a": SECRET * 3}
    )
    made.record(journal.Found(1, "later", (found,)))
    bundled = members(write_bundle(made.end()).path)

    assert b"planted" in bundled["report.html"]
    assert [name for name, data in bundled.items() if SECRET.encode() in data] == []
