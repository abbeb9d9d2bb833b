"""`triage stop`: ends the running trial and the plan."""

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_session, chosen_session

HELP = "stop the running trial and the plan, and wait for the bundle"
EXAMPLE = "triage stop"


def add_arguments(parser: ArgumentParser) -> None:
    add_session(parser)


def run(arguments: Namespace) -> int:
    from triage.cli.headless import follow, journal_size
    from triage.cli.outcome import print_outcome
    from triage.logs.open_any import read_summary
    from triage.model.requests import Request
    from triage.recorder.client import submit
    from triage.session.liveness import recorder_alive

    folder = chosen_session(arguments)
    began = journal_size(folder)
    # An interrupted session may have left its child running.
    if recorder_alive(folder) or read_summary(folder).session.state == "interrupted":
        submit(folder, Request("stop"), attended=False)
        folder = follow(folder, began)
    print_outcome(read_summary(folder), as_json=False)
    return 0
