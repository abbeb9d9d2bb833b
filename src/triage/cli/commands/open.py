"""`triage open`: shows a session, a bundle or a log in the console."""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from triage.cli.arguments import add_options, has_terminal
from triage.text.errors import UserError

HELP = "open a session (live or ended), a bundle, or a log that something else writes"
EXAMPLE = "triage open overnight.log --stall 30"


def add_arguments(parser: ArgumentParser) -> None:
    what = "a session, a bundle, a log, or - for standard input (default: the newest session)"
    parser.add_argument("path", nargs="?", metavar="PATH", help=what)
    add_options(parser, "stall", "map", "pattern", "sessions")


def run(arguments: Namespace) -> int:
    from triage.logs.open_any import locate, open_reader
    from triage.logs.reader import DEFAULT_STALL
    from triage.session.layout import sessions_folder
    from triage.session.listing import list_sessions

    sessions = sessions_folder(arguments.sessions)
    name = arguments.path or next((entry.path for entry in list_sessions(sessions)), None)
    if name is None:
        raise UserError(f"There is no session in {sessions}. Name a bundle or a log, or try `triage demo`.")
    if arguments.stall is not None and not arguments.stall > 0:
        raise UserError("--stall must be a number of seconds above 0.")
    path, maps = locate(name, arguments.sessions), tuple(arguments.map or ())
    with closing(open_reader(path, maps, arguments.pattern, arguments.stall or DEFAULT_STALL)) as reader:
        if not has_terminal(needs_stdin=False):
            raise UserError(
                f"The console needs a terminal. `triage report {name}` prints what it would show."
            )
        from triage.console.launch import show
        from triage.console.screens.session import SessionScreen

        show(lambda: SessionScreen(reader, sessions))
    return 0
