"""How the lines of one kind were read, for the user to check."""

import re
from dataclasses import dataclass, field

from triage.heartbeats.parse.schema import Schema
from triage.heartbeats.rows import Timing
from triage.text.sanitize import one_line

_MOST_WARNINGS = 8
_VARYING = re.compile(r"(?<=%)\|[^|]*\||-?\d+(?:[.,:-]\d+)*(?:e[-+]?\d+)?|(?<=[=: ])[\da-f]{8,}\b")


@dataclass
class Reading:
    """The first line with a field decides what is said of it."""

    mapping: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # Of a plain line, with N for each number.
    example: str = ""
    duration_key: str = ""
    unit: str = "ms"
    timing: Timing = Timing.DURATION
    tick_ms: float = 0.0
    is_decimal: bool = False

    def note(self, schema: Schema, line: str) -> None:
        if not self.mapping:
            self.example, self.is_decimal = one_line(_VARYING.sub(_masked, line), 120), schema.is_decimal
        is_untimed = not self.duration_key or self.timing == Timing.TIMESTAMP
        if is_untimed and ("ms" in schema.keys or schema.timing == Timing.TIMESTAMP):
            self._note_time(schema)
        for name, key in schema.keys.items():
            self.mapping.setdefault(name, one_line(key, 60))
        fresh = [warning for warning in schema.warnings if warning not in self.warnings]
        self.warnings = (self.warnings + fresh)[:_MOST_WARNINGS]

    def _note_time(self, schema: Schema) -> None:
        self.unit, self.timing, self.tick_ms = schema.unit, schema.timing, schema.tick_ms
        key = self.duration_key = one_line(schema.keys.get("ms", "timestamps"), 60)
        is_derived = schema.timing >= Timing.CLOCK or key.endswith(" rate")
        is_plain = key in ("ms", f"X {self.unit}") and key.endswith(self.unit)
        self.mapping["ms"] = key if is_plain or is_derived else f"{key} ({self.unit})"


def _masked(match: re.Match[str]) -> str:
    return "|…|" if match[0].startswith("|") else "N"
