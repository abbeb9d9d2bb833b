"""`run` and `load`. They print nothing and install no signal handler, so any thread may call them."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from triage.api.results import Result, result_of
from triage.logs.open_any import locate, read_summary
from triage.model.plan import UNSET
from triage.model.requests import Request
from triage.model.search_table import search_command
from triage.planning.build import make_plan
from triage.planning.merge_settings import gather
from triage.planning.settings import Settings, check_settings
from triage.recorder.client import submit
from triage.running.run import follow_journal, run_session
from triage.text.errors import UserError
from triage.text.humanize import listed

# The keywords of `run`, each of which means what the option of that name means.
Keywords = dict[str, Any]


def run(
    repro: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    /,
    *,
    stop: threading.Event | None = None,
    **keywords: Any,
) -> Result:
    """Record a session as `triage run` does, and return its result once the bundle is written.

    `repro` is a list of a command's words, or the name of a script, a plan file or a shipped repro.
    The keywords are the plan's keys, with `_` for `-`. One that is None counts as not given.

    If `stop` is set, from any thread, the plan is stopped and the result so far is returned.
    A KeyboardInterrupt stops it too, and is raised again once the trials have ended.

    A failing trial is a result and no exception. Bad input raises UserError, which names the remedy.
    """
    source = "repro" if isinstance(repro, (str, os.PathLike)) else "command"
    return _record({**keywords, source: repro}, stop)


def attach(*pids: int, stop: threading.Event | None = None, **keywords: Any) -> Result:
    """Look at a running job as `triage attach` does. The keywords are its options, such as `slurm_job`."""
    return _record({**keywords, "pids": pids}, stop)


def search_function(kind: str) -> Callable[..., Result]:
    """Makes the function of a search. It takes the operands of its command, and then what `run` takes."""
    command = search_command(kind)

    def search(*given: Any, **keywords: Any) -> Result:
        names = [operand.name for operand in command.operands]
        if len(given) != len(names) + command.takes_repro:
            raise UserError(f"{kind}() takes {listed(names + ['a repro'] * command.takes_repro)}.")
        repro = given[-1] if command.takes_repro else ()
        return run(repro, **dict(zip(names, given, strict=False)), **keywords, search=kind)

    search.__name__, search.__doc__ = kind, f"{command.help.capitalize()}."
    return search


def load(path: str | os.PathLike[str], /, *, map: Sequence[str] = (), pattern: str | None = None) -> Result:
    """Read a session's folder, a bundle or a plain log. A session that is recording is read as it stands.

    `map` and `pattern` say how to read heartbeats, as `--map` and `--pattern` do.
    """
    maps = tuple(_settings_of({"map": map})["map"])
    return result_of(read_summary(locate(os.fspath(path)), maps, pattern), maps, pattern)


def _record(keywords: Keywords, stop: threading.Event | None) -> Result:
    settings = gather(_settings_of(keywords))
    summary = run_session(make_plan(settings), settings, lambda folder: _wait(folder.absolute(), stop))
    return result_of(summary)


def _wait(folder: Path, stop: threading.Event | None) -> Path:
    has_asked = False

    def wants_stop() -> bool:
        # Only once, since a second request kills a trial that is closing its device.
        nonlocal has_asked
        if has_asked or stop is None:
            return False
        has_asked = stop.is_set()
        return has_asked

    try:
        return follow_journal(folder, wants_stop)
    except KeyboardInterrupt:
        submit(folder, Request("stop"), attended=False)
        _wait(folder, None)
        raise


def _settings_of(keywords: Mapping[str, object]) -> Settings:
    given = {key: _as_in_a_plan_file(value) for key, value in keywords.items() if value is not None}
    return check_settings(given, "triage.api")


def _as_in_a_plan_file(value: object) -> object:
    if value is None:
        return UNSET
    if isinstance(value, (os.PathLike, bytes)):
        return os.fsdecode(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: _as_in_a_plan_file(each) for key, each in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_as_in_a_plan_file(each) for each in value]
    return value
