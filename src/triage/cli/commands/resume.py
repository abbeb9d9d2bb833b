"""`triage resume`: finishes a plan, or adds trials to it."""

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_options, count, wants_console

HELP = "finish an interrupted or halted plan, or add trials"
EXAMPLE = "triage resume sessions/NAME --trials 20"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="a session's folder, or its name")
    parser.add_argument(
        "--trials", type=count, metavar="N", help="add this many trials per arm, or to the cap of a search"
    )
    add_options(parser, "headless", "json", "junit", "sessions")


def run(arguments: Namespace) -> int:
    from triage.cli.headless import journal_size
    from triage.cli.outcome import print_outcome
    from triage.cli.run_plan import attend
    from triage.logs.open_any import locate
    from triage.model.requests import Request
    from triage.recorder.client import submit

    folder = locate(arguments.session, arguments.sessions)
    began = journal_size(folder)
    submit(folder, Request("resume", number=arguments.trials), wants_console(arguments))
    summary = attend(folder, arguments, began)
    print_outcome(summary, arguments.json)
    return summary.exit_status
