"""The session that a command means when the user names none."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from triage.cli.arguments import add_sessions
from triage.text.errors import UserError


def add_session(parser: ArgumentParser) -> None:
    parser.add_argument("session", nargs="?", metavar="SESSION", help="default: the one that is recording")
    add_sessions(parser)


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
