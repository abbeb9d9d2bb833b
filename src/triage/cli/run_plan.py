"""Starts a plan and stays with it, in the console or without."""

from __future__ import annotations

import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from triage.analysis.summary import Summary
from triage.cli.arguments import given_options, wants_console
from triage.cli.headless import follow, say
from triage.cli.outcome import print_outcome
from triage.logs.open_any import read_summary
from triage.model.plan import Plan
from triage.planning.build import make_plan
from triage.planning.merge_settings import gather
from triage.planning.settings import check_settings
from triage.recorder.client import start_session
from triage.session.layout import sessions_folder
from triage.session.reader import SessionReader


def run_repro(repro: str | None, arguments: Namespace) -> int:
    given = given_options(arguments)
    if repro is not None:
        given["repro"] = repro
    if arguments.trailing:
        given["command" if repro is None else "args"] = arguments.trailing
    settings = gather(check_settings(given, "the command line"))
    for key in ("sessions", "headless", "json"):
        setattr(arguments, key, settings.get(key))
    summary = run_plan(make_plan(settings), arguments)
    print_outcome(summary, arguments.json)
    return summary.exit_status


def run_plan(plan: Plan, arguments: Namespace) -> Summary:
    """Prints nothing on stdout."""
    for note in plan.notes:
        say(f"Warning: {note}")
    began = time.time()
    folder = start_session(plan, sessions_folder(arguments.sessions), wants_console(arguments))
    return attend(folder, arguments, began)


def attend(folder: Path, arguments: Namespace, since: float) -> Summary:
    if wants_console(arguments):
        from triage.console.launch import show_session

        with closing(SessionReader(folder)) as reader:
            show_session(reader, folder.parent)
            session = reader.poll()
        # The user has either stopped the plan, and the bundle is about to be written, or left it running.
        if session.recorder_alive and (session.ending or session.schedule.stopped):
            follow(folder, time.time())
    else:
        say(f"Recording in {folder}. Ctrl-C stops it; `triage open` shows it.")
        follow(folder, since)
    return read_summary(folder)
