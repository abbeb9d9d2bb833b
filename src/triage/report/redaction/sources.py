"""Gathers what is private about one session, and makes its redactor."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from triage.analysis.digests import named_hashes
from triage.analysis.trial_stats import stats_of
from triage.report.redaction.finders import Finder, by_regex, pattern_finder
from triage.report.redaction.identity import identity_finders, local_host
from triage.report.redaction.redactor import Redactor
from triage.report.redaction.secrets import Named, named_in_command, secret_finders, shell_words
from triage.report.redaction.shapes import shape_finders
from triage.session import layout
from triage.session.model import Session

_DIGEST = re.compile(r"[0-9a-fA-F]{8,128}")


def redactor_for(session: Session, folder: Path | None, patterns: Sequence[str] = ()) -> Redactor:
    """`folder` holds the session's files, if it has any; `patterns` add to the plan's own."""
    environments = [*_recorded_environments(folder), os.environ]
    candidates = [*_named_in_session(session), *(pair for each in environments for pair in each.items())]
    hosts = [session.environment.host, local_host(), *map(_host_in, environments)]
    finders = [
        *secret_finders(candidates),
        *shape_finders(),
        *(pattern_finder(each, number) for number, each in enumerate([*session.plan.redact, *patterns], 1)),
        *identity_finders(hosts),
    ]
    finders += _folder_name_finders(session.plan.name, Redactor(finders))
    return Redactor(finders, {value.encode() for value in _hashes(session) if _DIGEST.fullmatch(value)})


def _folder_name_finders(name: str, redactor: Redactor) -> list[Finder]:
    """The folder's name comes from the plan's, changed and cut so that a secret in it is hard to know."""
    actual, clean = layout.fit_for_a_folder(name), layout.fit_for_a_folder(redactor.text(name))
    if actual == clean:
        return []
    search = by_regex(actual.encode(), rb"\d{8}-\d{6}-(%s)" % re.escape(actual.encode()))
    return [Finder("the session's name", "name", search, clean)]


def _recorded_environments(folder: Path | None) -> Iterator[dict[str, str]]:
    try:
        lines = (folder / layout.ENVIRONMENTS).read_bytes().splitlines() if folder else []
    except OSError:
        return
    for line in lines:
        try:
            yield {name: value for name, value in json.loads(line).items() if isinstance(value, str)}
        except (ValueError, AttributeError, RecursionError):
            continue


def _host_in(environment: Mapping[str, str]) -> dict[str, str | None]:
    user = environment.get("SUDO_USER") or environment.get("USER") or environment.get("LOGNAME")
    return {"name": environment.get("HOSTNAME"), "user": user, "home": environment.get("HOME")}


def _named_in_session(session: Session) -> Iterator[Named]:
    plan, starts = session.plan, [trial.start for trial in session.trials]
    tables: list[Mapping[str, str | None]] = [session.environment.variables, *(start.env for start in starts)]
    for table in (*(arm.env for arm in plan.arms), *(arm.values for arm in plan.arms), *tables):
        yield from ((name, value) for name, value in table.items() if value)
    for command in dict.fromkeys([plan.command, *(start.command for start in starts)]):
        yield from named_in_command(command)
    for hook in plan.hooks.values():
        yield from named_in_command(shell_words(hook))


def _hashes(session: Session) -> Iterator[str]:
    yield from (file.sha256 for file in session.inputs)
    yield from filter(None, session.environment.git.values())
    for trial in session.trials:
        stats = stats_of(trial)
        yield from (value for values in named_hashes(stats).values() for value in values)
        yield from (series.mismatch.expected for series in stats.series if series.mismatch)
        yield from (group.value for series in trial.heartbeats.series for group in series.digests)
