"""`triage shrink`: finds the smallest setting that still fails."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_repro_and_run_options

HELP = "find the smallest setting that still fails"
EXAMPLE = """triage shrink --vary batch=1..64 --vary fused=,--fused -- python repro.py --batch {batch} {fused}

values:
  List the simplest first. The last of each, together, must fail. A..B is a range of integers.

exit status:
  0 it has an answer, 1 it has none, 125 the starting point cannot run, 2 wrong usage"""


def add_arguments(parser: ArgumentParser) -> None:
    add_repro_and_run_options(parser)


def run(arguments: Namespace) -> int:
    from triage.cli.run_plan import run_repro

    return run_repro(arguments.repro, arguments, {"search": "shrink"})
