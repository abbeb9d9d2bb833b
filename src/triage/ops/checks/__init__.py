"""The table of checks. Each takes op logs and gives findings, and none imports another."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Literal

from triage.model.finding import Finding
from triage.model.ops import OpComparison

# When a check runs, and what it is given:
#   stop  at a stall, a crash or a card's error: each log's latest ops, the cause, suspect pids, busy logs
#   end   after each trial: its whole logs, which are read one at a time
#   pair  for two trials whose hashes differ: a `LogPair`
Moment = Literal["stop", "end", "pair"]

# By name, so that a check and numpy are loaded only where it runs.
_CHECKS: dict[str, Moment] = {
    "in_flight.find": "stop",
    "nan": "end",
    "twice": "end",
    "overwritten": "end",
    "golden": "end",
    "difference.compare": "pair",
}


@dataclass(frozen=True)
class LogPair:
    which: OpComparison
    # The folders of the two trials' logs.
    left: Path
    right: Path
    # Whether both ran to their end, and whether their lines can be expected to agree.
    is_whole: bool
    by_line: bool
    sides: Sequence[str]


def checks_at(moment: Moment) -> list[Callable[..., Iterable[Finding]]]:
    return [resolve_name(f"{__name__}.{module}:check") for module, when in _CHECKS.items() if when == moment]
