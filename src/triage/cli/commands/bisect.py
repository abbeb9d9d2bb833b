"""`triage bisect`: finds the first commit that fails."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_repro_and_run_options

HELP = "find the first commit that fails, also if it fails only now and then"
EXAMPLE = """triage bisect v1.2..HEAD --before make -- python repro.py

the build:
  --before runs once each time a commit is checked out. If it fails, that commit is skipped.

exit status:
  0 it has an answer, 1 it has none, 125 the starting point cannot run, 2 wrong usage"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "commits", metavar="GOOD..BAD", help="a commit that passes, and a later one that fails"
    )
    add_repro_and_run_options(parser, "GOOD..BAD")


def run(arguments: Namespace) -> int:
    from triage.cli.run_plan import run_repro

    return run_repro(arguments.repro, arguments, {"search": "bisect", "commits": arguments.commits})
