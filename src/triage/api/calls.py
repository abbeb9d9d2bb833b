"""`run` and `load`. They print nothing and install no signal handler, so any thread may call them."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from triage.analysis.answer.summary import summarise
from triage.api.keywords import Keywords, settings_of
from triage.api.results import Result, result_of
from triage.logs.open_any import locate, open_reader
from triage.model.requests import Request
from triage.planning.build import make_plan
from triage.planning.merge_settings import gather
from triage.recorder.client import submit
from triage.running.follow import follow_journal
from triage.running.run import Destinations, run_session

if TYPE_CHECKING:
    from typing_extensions import Unpack


def run(
    repro: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    /,
    *,
    stop: threading.Event | None = None,
    **keywords: Unpack[Keywords],
) -> Result:
    """Record a session as `triage run` does, and return its result once the bundle is written.

    `repro` is a list of a command's words, or the name of a script, a plan file or a shipped repro.
    The keywords are the plan's keys, with `_` for `-`.

    If `stop` is set, from any thread, the plan is stopped and the result so far is returned.
    A KeyboardInterrupt stops it too, and is raised again once the trials have ended.

    A failing trial is a result and no exception. Bad input raises UserError, which names the remedy.
    """
    source = "repro" if isinstance(repro, (str, os.PathLike)) else "command"
    settings = gather(settings_of({**keywords, source: repro}))
    to = Destinations(settings.get("sessions"), settings.get("junit"))
    summary = run_session(make_plan(settings), to, lambda folder: _wait(folder.absolute(), stop))
    return result_of(summary)


def load(path: str | os.PathLike[str], /, *, map: Sequence[str] = (), pattern: str | None = None) -> Result:
    """Read a session's folder, a bundle or a plain log. A session that is recording is read as it stands.

    `map` and `pattern` say how to read heartbeats, as `--map` and `--pattern` do.
    """
    maps = tuple(settings_of({"map": map})["map"])
    with closing(open_reader(locate(os.fspath(path)), maps, pattern, follow=False)) as reader:
        return result_of(summarise(reader.read_all()), maps, pattern)


def _wait(folder: Path, stop: threading.Event | None) -> Path:
    has_asked = False

    def wants_stop() -> bool:
        # Only once, since a second request kills a trial that is closing its device.
        nonlocal has_asked
        had_asked, has_asked = has_asked, has_asked or (stop is not None and stop.is_set())
        return has_asked and not had_asked

    try:
        return follow_journal(folder, wants_stop)
    except KeyboardInterrupt:
        submit(folder, Request("stop"), attended=False)
        _wait(folder, None)
        raise
