"""The command of each search, made from what its folder declares."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from triage.cli.arguments import add_repro_and_run_options, add_run_options
from triage.model.search_table import search_command

_EXIT = "exit status:\n  0 it has an answer, 1 it has none, 125 the starting point cannot run, 2 wrong usage"


class SearchSubcommand:
    """It has the names that the module of any other command has."""

    def __init__(self, kind: str) -> None:
        self._kind, self._command = kind, search_command(kind)
        self.HELP, self.EXAMPLE = self._command.help, f"{self._command.example}\n\n{_EXIT}"

    def add_arguments(self, parser: ArgumentParser) -> None:
        operands = self._command.operands
        for operand in operands:
            parser.add_argument(operand.name, metavar=operand.metavar, help=operand.help)
        if self._command.takes_repro:
            add_repro_and_run_options(parser, " ".join(operand.metavar for operand in operands), self._kind)
        else:
            add_run_options(parser, self._kind)

    def run(self, arguments: Namespace) -> int:
        from triage.cli.run_plan import run_repro

        return run_repro(getattr(arguments, "repro", None), arguments, {"search": self._kind})
