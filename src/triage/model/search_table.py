"""The table of searches. Each is a folder under `triage.searches`, which only this module imports.

    __init__.py   COMMAND, a SearchCommand, for the command line, the form and the API
    planning.py   PLANNER, a Planner, for planning/searches.py
    recording.py  scheduler(context), which gives the recorder an ArmChooser
    reading.py    READER, an AnswerReader, for analysis/answer/search.py

Each part is imported when it is first needed. Every command imports `__init__.py`, so keep that light.
"""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from triage.model.options import Option
from triage.text.errors import UserError
from triage.text.humanize import listed

# In the order in which they are offered. A search that has ended offers only those below it.
SEARCHES: tuple[str, ...] = (
    "why",
    "diff",
    "provoke",
    "shrink",
    "bisect",
    "suspects",
    "extract",
)


@dataclass(frozen=True)
class SearchCommand:
    help: str
    # For --help: a command line, and what else is particular to it.
    example: str
    # Its own options, each with `only` set to its name. Operands stand before the repro, without a flag.
    operands: tuple[Option, ...] = ()
    options: tuple[Option, ...] = ()
    # False if its operands say what to run, as an earlier session does.
    takes_repro: bool = True
    # The option that gets a session which is named in the repro's place.
    session_option: str | None = None
    statuses: str = "0 it has an answer, 1 it has none, 125 the starting point cannot run"
    # By an option's key, what the form says in place of the option's own help.
    form_help: Mapping[str, str] = field(default_factory=dict)


def search_part(kind: str, part: Literal["__init__", "planning", "recording", "reading"]) -> Any:
    """Imports a module of a search's folder. The kind may come from a stranger, or from a later release."""
    if kind not in SEARCHES:
        raise UserError(f"There is no search {kind}. This release of triage has {listed(SEARCHES, 20)}.")
    return importlib.import_module(f"triage.searches.{kind}.{part}".removesuffix(".__init__"))


def search_command(kind: str) -> SearchCommand:
    command: SearchCommand = search_part(kind, "__init__").COMMAND
    return command


def plain_searches() -> list[str]:
    """Returns the searches that need nothing but a repro."""
    return [kind for kind in SEARCHES if not search_command(kind).operands]
