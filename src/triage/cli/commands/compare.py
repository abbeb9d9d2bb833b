"""`triage compare`: sessions from different hosts, commits or days, side by side."""

import json
from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_options, wants_console
from triage.cli.commands.report import add_privacy, privacy_of

HELP = "show what differs between sessions or bundles"
EXAMPLE = "triage compare sessions/NAME their-bundle.zip"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="PATH", help="a session, a bundle or a log")
    parser.add_argument("others", metavar="PATH", nargs="+", help="one or more to compare it with")
    add_options(parser, "headless", "json")
    add_privacy(parser)
    add_options(parser, "sessions")


def run(arguments: Namespace) -> int:
    from triage.logs.open_any import locate
    from triage.report.session_diff import compare_paths, comparison_json, comparison_text

    paths = [locate(name, arguments.sessions) for name in (arguments.first, *arguments.others)]
    comparison = compare_paths(paths, privacy_of(arguments))
    if arguments.json:
        print(json.dumps(comparison_json(comparison), indent=1))
    elif wants_console(arguments):
        from triage.console.launch import show
        from triage.console.screens.compare import CompareScreen

        show(lambda: CompareScreen(comparison))
    else:
        print(comparison_text(comparison), end="")
    return 0
