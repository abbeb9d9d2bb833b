"""`triage demo`: the whole story on a simulated device."""

import sys
from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_run_options

HELP = "see it work on a simulated device, or with --why on a planted race"
EXAMPLE = "triage demo --why"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "triage demo [OPTIONS] [-- ARGS]"
    parser.add_argument("--why", action="store_true", help="let `why` find a planted deadlock instead")
    add_run_options(parser)


def run(arguments: Namespace) -> int:
    from triage.cli.run_plan import run_repro
    from triage.planning.catalog import shipped_folder

    if arguments.why:
        planted = {
            "search": "why",
            "simulated": True,
            "python": sys.executable,
            "vendor": "none",
            "stall": 1,
            "grace": 0.2,
            "startup": 2,
            "name": "demo-why",
        }
        return run_repro(str(shipped_folder() / "replay/rare_deadlock.py"), arguments, planted)
    return run_repro(str(shipped_folder() / "demo.py"), arguments)
