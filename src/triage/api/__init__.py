"""Run a repro, or read a session, from Python. Nothing else under `triage` is public."""

from triage.api.calls import load, run
from triage.api.keywords import Keywords
from triage.api.results import Arm, Conclusion, NextStep, Op, Result, Search, Series, Trial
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
    "load",
    "run",
]
