"""Which inherited variables the user's code read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from triage.text.secret_names import is_secret_name
from triage.text.source import FileSource

_LONGEST_READ = 8 << 20
# They describe the login, the job or triage, and would be wrong on any other machine.
_OF_THE_MACHINE = re.compile(
    r"HOME|PATH|(?:OLD)?PWD|USER|LOGNAME|HOSTNAME|SHELL|SHLVL|TERM|TMPDIR|LANG|DISPLAY|VIRTUAL_ENV|_"
    r"|(?:LC|XDG|SSH|SLURM|CONDA|TRIAGE|PYTEST)_\w+"
)
_IN_A_SHELL = re.compile(r"\$\{?([A-Za-z_]\w*)")
_IN_A_PROGRAM = re.compile(rb"\0([A-Z][A-Z0-9_]{2,80})(?=\0)")


def variables_read(names: Iterable[str], inherited: Mapping[str, str]) -> dict[str, str | None]:
    kept = sorted(name for name in set(names) if name in inherited and not _OF_THE_MACHINE.fullmatch(name))
    return {name: None if is_secret_name(name) else inherited[name] for name in kept}


def names_in_shell(text: str) -> set[str]:
    return set(_IN_A_SHELL.findall(text))


def names_in_file(path: Path) -> set[str]:
    """The agent cannot watch a shell script or native code, so there a mention counts."""
    if path.suffix == ".py":
        return set()
    data = FileSource(path).read(0, _LONGEST_READ)
    if data.startswith(b"\x7fELF"):
        return {name.decode() for name in _IN_A_PROGRAM.findall(data)} if b"getenv\0" in data else set()
    return names_in_shell(data.decode(errors="replace"))
