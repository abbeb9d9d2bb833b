"""`triage demo`: the whole story on a simulated device."""

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_run_options

HELP = "run an eth/worker A/B on a simulated device, in about 30 seconds"
EXAMPLE = "triage demo --headless --json"


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "triage demo [OPTIONS] [-- ARGS]"
    add_run_options(parser)


def run(arguments: Namespace) -> int:
    from triage.cli.run_plan import run_repro
    from triage.planning.catalog import shipped_folder

    return run_repro(str(shipped_folder() / "demo.py"), arguments)
