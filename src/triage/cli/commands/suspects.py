"""`triage suspects`: tries the switches that maintainers ask for."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_repro_and_run_options

HELP = "try the switches that maintainers ask for, and name those that change the failure"
EXAMPLE = """triage suspects -- python repro.py

exit status:
  0 it has an answer, 1 it has none, 125 the starting point cannot run, 2 wrong usage"""


def add_arguments(parser: ArgumentParser) -> None:
    add_repro_and_run_options(parser)


def run(arguments: Namespace) -> int:
    from triage.cli.run_plan import run_repro

    return run_repro(arguments.repro, arguments, {"search": "suspects"})
