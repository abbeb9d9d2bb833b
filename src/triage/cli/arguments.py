"""Flags that several commands share. All come from the one table of options."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer
from itertools import groupby
from typing import Any

from triage.model.options import RUN
from triage.model.search_table import SEARCHES
from triage.planning.options import OPTION_BY_KEY, OPTIONS


def add_options(parser: _ActionsContainer, *keys: str) -> None:
    """A flag that is not given is None, so that it overrides nothing."""
    for option in (OPTION_BY_KEY[key] for key in keys):
        flag = f"--{option.key}"
        if option.kind == "switch":
            parser.add_argument(flag, action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.kind in ("texts", "factors") else "store"
            convert = {"count": count, "seconds": _seconds}.get(option.kind, str)
            metavar = "|".join(option.choices) or option.metavar
            parser.add_argument(flag, action=action, type=convert, metavar=metavar, help=option.help)


def add_run_options(parser: ArgumentParser, kind: str = RUN) -> None:
    """Adds every flag but those of another search. A plan file that `run` is given may still be a search."""
    flags = (option for option in OPTIONS if option.is_flag and option.only not in set(SEARCHES) - {kind})
    for title, options in groupby(flags, lambda option: option.group):
        add_options(parser.add_argument_group(title), *(option.key for option in options))
    parser.set_defaults(trailing=[])


def add_repro_and_run_options(parser: ArgumentParser, operand: str = "", kind: str = RUN) -> None:
    """`operand` is what the command takes before the repro."""
    start = f"{parser.prog} {operand}".rstrip()
    parser.usage = f"{start} [OPTIONS] REPRO [-- ARGS]\n       {start} [OPTIONS] -- COMMAND..."
    parser.add_argument(
        "repro", nargs="?", metavar="REPRO", help="a shipped repro's name, a script or a plan.toml"
    )
    add_run_options(parser, kind)


def add_sessions(parser: ArgumentParser) -> None:
    add_options(parser, "sessions")


def add_reading(parser: ArgumentParser) -> None:
    add_options(parser, "map", "pattern")


def add_output(parser: ArgumentParser) -> None:
    add_options(parser, "headless", "json", "junit")


def given_options(arguments: Namespace) -> dict[str, Any]:
    values = {option.key: getattr(arguments, option.name, None) for option in OPTIONS}
    return {key: value for key, value in values.items() if value is not None}


def has_terminal(needs_stdin: bool = True) -> bool:
    streams = (sys.stdout, sys.stdin) if needs_stdin else (sys.stdout,)
    return all(stream and stream.isatty() for stream in streams) and os.environ.get("TERM") != "dumb"


def wants_console(arguments: Namespace) -> bool:
    # Git sets this for what it runs. In a bisect, the console would wait at every commit to be quit.
    is_run_by_git = "GIT_EXEC_PATH" in os.environ
    return has_terminal() and not (arguments.headless or arguments.json or is_run_by_git)


def count(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text[:12]) <= 10**9:
        raise ArgumentTypeError(f"must be a whole number, 1 or more, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        return float(text.removesuffix("s"))
    except ValueError:
        raise ArgumentTypeError(f"must be a number of seconds, not {text!r}") from None
