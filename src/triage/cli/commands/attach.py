"""`triage attach`: explains a job that is already running."""

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_options
from triage.model.plan import ATTACH_KEYS

HELP = "tell whether a running job is stuck, and where, without touching it"
EXAMPLE = """triage attach 4242

It takes the process, its descendants and its launcher's other ranks.
With no pid, it takes the job that holds a card.

exit status:
  0 it is making progress, 1 it is stuck, 125 that cannot be told, 2 wrong usage"""
_RISK = (
    "Warning: --device-dump pauses the job for a debugger, which can cut one of its waits short. "
    "On Tenstorrent it halts the card's cores for good. It is done only if the job is stuck."
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("pids", nargs="*", metavar="PID", help="any process of the job")
    add_options(parser, "slurm-job", "log", *ATTACH_KEYS, "name", "sessions", "junit", "headless", "json")


def run(arguments: Namespace) -> int:
    from triage.cli.headless import say
    from triage.cli.run_plan import run_repro

    if arguments.device_dump:
        say(_RISK)
    return run_repro(None, arguments)
