"""Flags and operands that several commands share. The flags come from the one table of options."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from itertools import groupby
from pathlib import Path
from typing import Any

from triage.model.options import ATTACH, RUN
from triage.model.search_table import SEARCHES
from triage.planning.options import OPTION_BY_KEY, OPTIONS
from triage.text.errors import UserError


def add_options(parser: _ActionsContainer, *keys: str) -> None:
    """A flag that is not given is None, so that it overrides nothing."""
    for option in (OPTION_BY_KEY[key] for key in keys):
        flags = [*filter(None, [option.short]), f"--{option.key}"]
        if option.kind == "switch":
            parser.add_argument(*flags, action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.kind in ("texts", "factors") else "store"
            convert = {"count": count, "seconds": _seconds}.get(option.kind, str)
            metavar = "|".join(option.choices) or option.metavar
            parser.add_argument(*flags, action=action, type=convert, metavar=metavar, help=option.help)


def add_run_options(parser: ArgumentParser, kind: str = RUN) -> None:
    """Adds every flag but those of another search. A plan file that `run` is given may still be a search."""
    flags = (
        option for option in OPTIONS if option.is_flag and option.only not in {*SEARCHES, ATTACH} - {kind}
    )
    for title, options in groupby(flags, lambda option: option.group):
        add_options(parser.add_argument_group(title), *(option.key for option in options))
    parser.set_defaults(trailing=[])


def add_repro_and_run_options(parser: ArgumentParser, operand: str = "", kind: str = RUN) -> None:
    """`operand` is what the command takes before the repro."""
    start = f"{parser.prog} {operand}".rstrip()
    parser.usage = f"{start} [OPTIONS] REPRO [-- ARGS]\n       {start} [OPTIONS] -- COMMAND..."
    parser.add_argument(
        "repro", nargs="?", metavar="REPRO", help="a shipped repro's name, a script or a plan.toml"
    )
    add_run_options(parser, kind)


def given_options(arguments: Namespace) -> dict[str, Any]:
    values = {option.key: getattr(arguments, option.name, None) for option in OPTIONS}
    return {key: value for key, value in values.items() if value is not None}


def has_terminal(needs_stdin: bool = True) -> bool:
    streams = (sys.stdout, sys.stdin) if needs_stdin else (sys.stdout,)
    return all(stream and stream.isatty() for stream in streams) and os.environ.get("TERM") != "dumb"


def wants_console(arguments: Namespace) -> bool:
    # Git sets this for what it runs. In a bisect, the console would wait at every commit to be quit.
    is_run_by_git = "GIT_EXEC_PATH" in os.environ
    return has_terminal() and not (arguments.headless or arguments.json or is_run_by_git)


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text[:12]) <= 10**9:
        raise ArgumentTypeError(f"must be a whole number, 1 or more, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        return float(text.removesuffix("s"))
    except ValueError:
        raise ArgumentTypeError(f"must be a number of seconds, not {text!r}") from None


def add_session(parser: ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", metavar="SESSION", help="default: the one that is recording")
    add_options(parser, "sessions")


def chosen_session(arguments: Namespace) -> Path:
    from triage.logs.open_any import locate
    from triage.session.layout import sessions_folder
    from triage.session.listing import list_sessions

    if arguments.session:
        path = locate(arguments.session, arguments.sessions)
        if not path.is_dir():
            raise UserError(f"{path} is a bundle or a log, which has no recorder. Name a session's folder.")
        return path
    sessions = sessions_folder(arguments.sessions)
    live = [entry.path for entry in list_sessions(sessions) if entry.state == "recording"]
    if not live:
        raise UserError(f"No session is recording in {sessions}. Name one, or give --sessions.")
    if len(live) > 1:
        raise UserError(
            f"Several sessions are recording. Name one of: {', '.join(path.name for path in live)}."
        )
    return live[0]
