"""Starts a plan and stays with it, in the console or without."""

import fcntl
import os
import termios
from argparse import Namespace
from array import array
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from triage.analysis.answer.summary import Summary
from triage.cli.arguments import given_options, wants_console
from triage.cli.headless import follow, journal_size, say
from triage.cli.outcome import print_outcome
from triage.model.plan import Plan
from triage.planning.build import make_plan
from triage.planning.merge_settings import gather
from triage.planning.options import OUTPUT_KEYS
from triage.planning.settings import Settings, check_settings
from triage.running.run import finish, recorder_death, run_session
from triage.session.reader import SessionReader


def run_repro(repro: str | None, arguments: Namespace, more: Settings | None = None) -> int:
    """`more` are the settings that a command adds to its flags."""
    given = {**given_options(arguments), **(more or {})}
    if repro is not None:
        given["repro"] = repro
    if arguments.trailing:
        given["command" if repro is None else "args"] = arguments.trailing
    settings = gather(check_settings(given, "the command line"))
    for key in OUTPUT_KEYS:
        setattr(arguments, key, settings.get(key))
    summary = run_plan(make_plan(settings), arguments)
    print_outcome(summary, arguments.json)
    return summary.exit_status


def run_plan(plan: Plan, arguments: Namespace) -> Summary:
    """Prints nothing on stdout."""
    for note in plan.notes:
        say(f"Warning: {note}")
    if _has_piped_input() and not plan.job:
        say("Warning: the repro does not get standard input. Give it a file: -- sh -c 'COMMAND < FILE'.")
    stay = partial(_stay, arguments=arguments, since=0)
    return _told(run_session(plan, vars(arguments), stay, wants_console(arguments)))


def attend(folder: Path, arguments: Namespace, since: int) -> Summary:
    """For a session that has been set going again, at byte `since` of its journal."""
    return _told(finish(_stay(folder, arguments, since), arguments.junit))


def _stay(folder: Path, arguments: Namespace, since: int) -> Path:
    if not wants_console(arguments):
        say(f"Recording in {folder}. Ctrl-C stops it; `triage open` shows it.")
        return follow(folder, since)
    from triage.console.launch import show
    from triage.console.screens.session import SessionScreen

    with closing(SessionReader(folder)) as reader:
        show(lambda: SessionScreen(reader, folder.parent))
        session = reader.poll()
    # The user has either stopped the plan, and the bundle is about to be written, or left it running.
    if session.recorder_alive and (session.ending or session.schedule.stopped):
        return follow(folder, journal_size(folder))
    return folder


def _told(summary: Summary) -> Summary:
    if death := recorder_death(summary.session):
        say(death)
    return summary


def _has_piped_input() -> bool:
    """CI jobs often have an empty pipe there, which is no reason to warn."""
    waiting = array("i", [0])
    with suppress(OSError):
        fcntl.ioctl(0, termios.FIONREAD, waiting)
    return waiting[0] > 0 and not os.isatty(0)
