"""Failures that need one line and no traceback."""

import importlib
import sys


class SetupError(Exception):
    """A missing device, library or input. The message names the cause and the remedy."""


class RunError(Exception):
    """The code under test refused to go on."""


def first_line(error: BaseException) -> str:
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def require_modules(*names: str) -> None:
    """Frameworks are imported late, so that --help works without them."""
    for name in names:
        try:
            importlib.import_module(name)
        except (ImportError, OSError) as error:
            raise SetupError(
                f"{sys.executable} cannot import {name} ({first_line(error)}); "
                "install it, or use an interpreter that has it"
            ) from error
