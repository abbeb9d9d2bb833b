"""Gives a rerun the variables that the recorded trials depended on."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from triage.analysis.trial.code_versions import inherited_and_read, variables_read
from triage.model.plan import Arm, Plan
from triage.planning.relocate import absolute
from triage.report.redaction.identity import STAND_IN
from triage.report.redaction.redactor import SECRET_STAND_IN
from triage.session.model import Session

_SEARCH_PATHS = ("PYTHONPATH", "LD_LIBRARY_PATH")


def with_variables(plan: Plan, session: Session, moved_folders: Mapping[str, str]) -> Plan:
    """They become part of each arm, so that they are shown before the run and hold after a resume."""

    def completed(arm: Arm) -> Arm:
        read = inherited_and_read(session, arm.name)
        lacking = {
            name: value for name, value in read.items() if name not in os.environ and _is_intact(value)
        }
        return replace(arm, env={**lacking, **_search_paths(session, moved_folders), **arm.env})

    return replace(plan, arms=tuple(map(completed, plan.arms)))


def _search_paths(session: Session, moved_folders: Mapping[str, str]) -> dict[str, str]:
    """The entries that led to the user's own files lead to their copies."""
    paths = {}
    for name in _SEARCH_PATHS:
        entries = filter(None, session.environment.variables.get(name, "").split(":"))
        places = (posixpath.normpath(absolute(entry, session.plan)) for entry in entries)
        if moved := [moved_folders[place] for place in places if place in moved_folders]:
            paths[name] = ":".join(filter(None, [*moved, os.environ.get(name)]))
    return paths


def variable_warnings(plan: Plan, session: Session) -> Iterator[str]:
    read = variables_read(session, session.trials)
    for name, value in {**session.environment.variables, **read}.items():
        if any(name in arm.env for arm in plan.arms):
            continue
        if _is_intact(value) and os.environ.get(name) != value:
            here = "has another value" if name in os.environ else "is not set"
            yield f"The recording inherited {name}={value}, which {here} here."
        elif name in read and name not in os.environ:
            yield f"The code read {name}, whose value is not in the bundle. Set it if it matters."


def _is_intact(value: str | None) -> bool:
    return value is not None and not re.search(f"{SECRET_STAND_IN}|{STAND_IN}", value)
