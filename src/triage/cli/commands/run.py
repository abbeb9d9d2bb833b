"""`triage run`: runs a repro, a plan or any command."""

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_repro_and_run_options

HELP = "run a repro, a plan or any command, and watch it for hangs and changed bits"
EXAMPLE = """triage run --vary dispatch=eth,worker --trials 10 --reset 'tt-smi -r $TRIAGE_DEVICE' -- \\
      python repro.py --dispatch {dispatch} --jsonl {jsonl}

placeholders:
  {NAME} of --vary, {jsonl} (a fresh heartbeat file), {trial}, {trial_dir}, {python}, {device}

exit status:
  1 a trial failed or digests vary, 125 an arm has no valid trial, 2 wrong usage, else 0"""


def add_arguments(parser: ArgumentParser) -> None:
    add_repro_and_run_options(parser)


def run(arguments: Namespace) -> int:
    from triage.cli.run_plan import run_repro

    return run_repro(arguments.repro, arguments)
