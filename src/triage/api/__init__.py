"""Run a repro, or read a session, from Python. Nothing else under `triage` is public."""

from collections.abc import Callable

from triage.api.calls import Keywords, attach, load, run, search_function
from triage.api.results import Arm, Conclusion, NextStep, Op, Result, Search, Series, Trial
from triage.model.search_table import SEARCHES
from triage.text.errors import UserError

__all__ = [
    "Arm",
    "Conclusion",
    "Keywords",
    "NextStep",
    "Op",
    "Result",
    "Search",
    "Series",
    "Trial",
    "UserError",
    "attach",
    "load",
    "run",
]


def __getattr__(name: str) -> Callable[..., Result]:
    """Gives each search a function of its name, such as `shrink`."""
    if name not in SEARCHES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return search_function(name)
