"""The command line's grammar."""

import argparse
import difflib
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from importlib import import_module
from typing import NoReturn

from triage.cli.arguments import add_options, add_repro_and_run_options, add_run_options
from triage.model.search_table import SEARCHES, search_command
from triage.text.errors import UserError

_FIRST = ("why", "attach", "run", "demo")
_GROUPS = {
    "start here": _FIRST,
    "ask one question": tuple(kind for kind in SEARCHES if kind not in _FIRST),
    "read and share": ("open", "report", "bundle", "compare", "rerun"),
    "manage sessions": ("list", "resume", "stop", "release"),
    "set up": ("doctor", "completion"),
}
COMMANDS = tuple(name for names in _GROUPS.values() for name in names)

_DESCRIPTION = """Finds out why a script hangs or changes its bits, and bundles the evidence.
With no command, it opens the console: start a repro or reopen a session."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def build_parser(names: Iterable[str] = COMMANDS) -> tuple[Parser, dict[str, Parser]]:
    """Also returns each command's own parser."""
    raw = argparse.RawDescriptionHelpFormatter
    parser = Parser("triage", description=_DESCRIPTION, formatter_class=raw)
    parser.add_argument("--version", action="store_true", help="print the version")
    add_options(parser, "sessions")
    commands = parser.add_subparsers(dest="subcommand", metavar="COMMAND", help="one of those below")
    parsers, helps = {}, {}
    for name in names:
        module = SearchSubcommand(name) if name in SEARCHES else import_module(f"triage.cli.commands.{name}")
        parsers[name] = commands.add_parser(
            name,
            description=f"{module.HELP[0].upper()}{module.HELP[1:]}.",
            epilog=f"example:\n  {module.EXAMPLE}",
            formatter_class=raw,
            allow_abbrev=False,
        )
        module.add_arguments(parsers[name])
        parsers[name].set_defaults(run=module.run)
        helps[name] = module.HELP
    parser.epilog = ""
    for title, own in _GROUPS.items():
        lines = "".join(f"  {name:12}{helps.get(name)}\n" for name in own)
        parser.epilog += f"{title}:\n{lines}\n"
    parser.epilog += "example:\n  triage why -- python train.py"
    return parser, parsers


def parse(words: list[str]) -> argparse.Namespace:
    name = words[0] if words and not words[0].startswith("-") else None
    if name is None:
        return build_parser(COMMANDS if words else ())[0].parse_args(words)
    if name not in COMMANDS:
        if near := difflib.get_close_matches(name, COMMANDS, n=1):
            raise UserError(f"There is no command {name}. Did you mean `triage {near[0]}`?")
        raise UserError(f"There is no command {name}. Use `triage run` or `triage open`, or see --help.")
    parser, own = build_parser([name])[1][name], words[1:]
    takes_trailing = parser.get_default("trailing") is not None
    cut = own.index("--") if takes_trailing and "--" in own else len(own)
    # So that options may stand between bisect's range and its repro.
    parse_known = parser.parse_known_intermixed_args if takes_trailing else parser.parse_known_args
    arguments, unknown = parse_known(_with_sbatch_joined(own[:cut]))
    if unknown:
        near = difflib.get_close_matches(unknown[0].partition("=")[0], flags_of(parser), n=1, cutoff=0.75)
        hints = f" Did you mean {near[0]}?" if near else ""
        hints += " A repro's own arguments go after --." if takes_trailing else ""
        raise UserError(f"`triage {name}` does not take {unknown[0]}.{hints} See `triage {name} --help`.")
    arguments.trailing = own[cut + 1 :]
    return arguments


def _with_sbatch_joined(words: list[str]) -> list[str]:
    """argparse would take a value such as `--gres=gpu:1` for an option of ours."""
    if "--sbatch" not in words[:-1]:
        return words
    at = words.index("--sbatch")
    return [*words[:at], f"--sbatch={words[at + 1]}", *_with_sbatch_joined(words[at + 2 :])]


def flags_of(parser: argparse.ArgumentParser) -> list[str]:
    return [flag for action in parser._actions for flag in action.option_strings]


class SearchSubcommand:
    """It has the names that the module of any other command has."""

    def __init__(self, kind: str) -> None:
        self._kind, self._command = kind, search_command(kind)
        self.HELP = self._command.help
        self.EXAMPLE = f"{self._command.example}\n\nexit status:\n  {self._command.statuses}, 2 wrong usage"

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
