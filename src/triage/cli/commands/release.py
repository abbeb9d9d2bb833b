"""`triage release`: lets a session go on that waits for the user."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from triage.cli.arguments import add_session, chosen_session
from triage.text.errors import UserError

if TYPE_CHECKING:
    from triage.session.model import Session

HELP = "end a held hang, or say that the card has been reset by hand"
EXAMPLE = "triage release"


def add_arguments(parser: ArgumentParser) -> None:
    add_session(parser)
    parser.add_argument("--device", metavar="ID", help="only this card, as the console names it")


def run(arguments: Namespace) -> int:
    from triage.cli.headless import say
    from triage.logs.open_any import read_summary
    from triage.model.requests import Request
    from triage.recorder.client import submit

    folder = chosen_session(arguments)
    session = read_summary(folder).session
    if workers := _waiting_workers(session, arguments.device):
        for worker in workers:
            submit(folder, Request("release", worker=worker), attended=False)
    elif session.ending and session.ending.why == "needs-reset":
        submit(folder, Request("release"), attended=False)
    else:
        where = f" on card {arguments.device}" if arguments.device else ""
        raise UserError(
            f"{folder} holds no hang and waits for no reset{where}. `triage stop` ends a session."
        )
    say(f"Released. `triage open {folder}` shows how it goes on.")
    return 0


def _waiting_workers(session: Session, card: str | None) -> list[int | None]:
    """Those that hold a hang, or else those that wait for a reset: one command must not mean both."""
    from triage.analysis.cards.names import card_labels

    labels = card_labels(session)
    starts = (worker.start for worker in session.workers.values() if worker.start)
    named = {start.worker for start in starts if card in (labels[start.card], start.device)}
    about_to_hold = [trial.start.worker for trial in session.running_trials if trial.open_stall]
    waiting = {
        why: [wait.worker for wait in session.waits_for_user if wait.why == why] for why in ("hold", "reset")
    }
    kinds = (waiting["hold"], waiting["reset"], about_to_hold if session.plan.hold else [])
    chosen = ([worker for worker in kind if card is None or worker in named] for kind in kinds)
    return next(filter(None, chosen), [])
