"""`triage list`: the sessions in a folder."""

import json
import sys
from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_options
from triage.text.sanitize import one_line

HELP = "list the sessions, newest first, each with its conclusion"
EXAMPLE = "triage list --sessions ~/sessions"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="a list of path, created, state and conclusion")
    add_options(parser, "sessions")


def run(arguments: Namespace) -> int:
    from triage.session.layout import sessions_folder
    from triage.session.listing import list_sessions

    sessions = sessions_folder(arguments.sessions)
    entries = list_sessions(sessions)
    if arguments.json:
        print(json.dumps([{**vars(entry), "path": str(entry.path)} for entry in entries], indent=1))
        return 0
    if not entries:
        remark = f"There is no session in {sessions} yet. `triage demo` makes one."
        print(one_line(remark, 1000), file=sys.stderr)
    paths = [one_line(str(entry.path), 4096) for entry in entries]
    width = max(map(len, paths), default=0)
    for path, entry in zip(paths, entries, strict=True):
        print(f"{path:{width}}  {entry.state:11}  {entry.conclusion}".rstrip())
    return 0
