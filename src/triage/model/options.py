"""How an option is declared. Its flag, plan key, API keyword, form field and completion follow from that."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, TypeVar, get_type_hints

T = TypeVar("T")
OptionKind = Literal[
    "switch", "text", "texts", "words", "count", "seconds", "probability", "ratio", "factors", "arms"
]
RUN, ATTACH, ANY_SEARCH = "run", "attach", "search"
_KINDS: dict[object, OptionKind] = {bool: "switch", str | None: "text", tuple[str, ...]: "texts"}
_KINDS |= {int: "count", int | None: "count", float: "seconds", float | None: "seconds"}

# The headings of --help, in their order.
GROUPS = (FILE_ONLY, VARYING, LENGTH, FAILING, DEEPER, HOOKS, CARDS, READING, SESSION) = (
    "in a plan file only",
    "what to vary",
    "how long to run",
    "what counts as a failure",
    "look deeper",
    "hooks",
    "cards and workers",
    "reading output",
    "the session and its bundle",
)


@dataclass(frozen=True)
class Option:
    key: str
    group: str
    kind: OptionKind
    help: str
    metavar: str = ""
    # With a label, the console's form has a field for it.
    label: str = ""
    example: str = ""
    choices: tuple[str, ...] = ()
    # RUN, ANY_SEARCH or a search's name, if other sessions refuse it.
    only: str | None = None
    # Another flag, such as `-o`.
    short: str | None = None

    @property
    def is_flag(self) -> bool:
        return self.group != FILE_ONLY

    @property
    def name(self) -> str:
        """Returns its name in Python: as a field of the plan, and as a keyword."""
        return self.key.replace("-", "_")

    def applies_to(self, command: str) -> bool:
        return self.only in (None, command) or (self.only == ANY_SEARCH and command != RUN)


def option(default: T, group: str, help: str, *more: Any, **named: Any) -> T:
    """Declares a field as an option. Its name gives the key, and its type the kind."""
    declared = Option("", group, "text", help, *more, **named)
    return field(default=default, metadata={"option": declared})


def options_of(record: type) -> tuple[Option, ...]:
    """Returns the options that a dataclass has declared with `option`."""
    hints = get_type_hints(record)
    return tuple(
        replace(found.metadata["option"], key=found.name.replace("_", "-"), kind=_KINDS[hints[found.name]])
        for found in fields(record)
        if found.metadata
    )
