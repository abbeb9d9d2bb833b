"""`triage release`: lets a session go on that waits for the user."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from triage.cli.default_session import add_session, chosen_session
from triage.text.errors import UserError

HELP = "end a held hang, or say that the card has been reset by hand"
EXAMPLE = "triage release"


def add_arguments(parser: ArgumentParser) -> None:
    add_session(parser)


def run(arguments: Namespace) -> int:
    from triage.cli.headless import say
    from triage.logs.open_any import read_summary
    from triage.model.requests import Request
    from triage.recorder.client import submit

    folder = chosen_session(arguments)
    session = read_summary(folder).session
    is_waiting = session.waiting is not None and session.waiting.why in ("hold", "reset")
    is_about_to_hold = session.plan.hold and session.running is not None and session.running.open_stall
    if not (is_waiting or is_about_to_hold or (session.ending and session.ending.why == "needs-reset")):
        raise UserError(f"{folder} holds no hang and waits for no reset. `triage stop` ends a session.")
    submit(folder, Request("release"), attended=False)
    say(f"Released. `triage open {folder}` shows how it goes on.")
    return 0
