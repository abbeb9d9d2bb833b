"""Command lines that can be pasted into a shell."""

import shlex
from collections.abc import Mapping, Sequence


def shell_line(command: Sequence[str], env: Mapping[str, str | None], separator: str = " ") -> str:
    removed = [f"-u {shlex.quote(name)}" for name, value in env.items() if value is None]
    given = [shlex.quote(f"{name}={value}") for name, value in env.items() if value is not None]
    line = separator.join([*removed, *given, shlex.join(command)])
    return f"env {line}" if env else line
