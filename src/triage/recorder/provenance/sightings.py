"""What a trial's processes have loaded and read: as the agent tells it, and as /proc shows it."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from triage.recorder.messages import PythonSeen
from triage.text.secret_names import is_secret_name
from triage.text.source import FileSource

_LONGEST_REPORT = 16 << 20
_SCRIPT_SUFFIXES = (".py", ".sh", ".bash")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
# Ranks and workers load the same libraries, so the first and the last few processes show them all.
_MOST_SAMPLED = 4
_MOST_PYTHONS = 4
_LONGEST_READ = 8 << 20
# They describe the login, the job or triage, and would be wrong on any other machine.
_OF_THE_MACHINE = re.compile(
    r"HOME|PATH|(?:OLD)?PWD|USER|LOGNAME|HOSTNAME|SHELL|SHLVL|TERM|TMPDIR|LANG|DISPLAY|VIRTUAL_ENV|_"
    r"|(?:LC|XDG|SSH|SLURM|CONDA|TRIAGE|PYTEST)_\w+"
)
_IN_A_SHELL = re.compile(r"\$\{?([A-Za-z_]\w*)")
_IN_A_PROGRAM = re.compile(rb"\0([A-Z][A-Z0-9_]{2,80})(?=\0)")


@dataclass
class Sightings:
    # With the time of change that each had when it was seen.
    files: dict[str, int] = field(default_factory=dict)
    # By import path, which `python` and `python3` of one environment share.
    pythons: dict[tuple[str, ...], PythonSeen] = field(default_factory=dict)
    variables: set[str] = field(default_factory=set)
    frameworks: set[str] = field(default_factory=set)

    def add_file(self, path: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            self.files.setdefault(os.path.abspath(path), os.stat(path).st_mtime_ns)

    def add_command(self, words: Sequence[str], cwd: str) -> None:
        for word in _code_in(words):
            self.add_file(os.path.join(cwd, word))

    def add_processes(self, processes: Sequence[psutil.Process]) -> None:
        """It can block on a stuck process, so call it in the background."""
        for process in dict.fromkeys([*processes[:_MOST_SAMPLED], *processes[-_MOST_SAMPLED:]]):
            with contextlib.suppress(psutil.Error, OSError):
                self.add_command(process.cmdline(), process.cwd())
                for path in _mapped_code(process.pid):
                    self.add_file(path)

    def add_agents(self, folder: Path) -> None:
        """The other half of this protocol is in agent/_triage_agent/inputs.py."""
        text = os.fsdecode(FileSource(folder / "inputs").read(0, _LONGEST_REPORT))
        for record in dict.fromkeys(text.split("\0\n")[:-1]):
            match record.split("\0"):
                case ["file", path, changed] if changed.isdigit():
                    self.files.setdefault(os.path.normpath(path), int(changed))
                case ["python", path, *import_path] if len(self.pythons) < _MOST_PYTHONS:
                    self.pythons.setdefault(tuple(import_path), PythonSeen(path, tuple(import_path)))
                case ["variable", name]:
                    self.variables.add(name)
                case ["framework", name]:
                    self.frameworks.add(name)


def _code_in(words: Sequence[str]) -> Iterator[str]:
    """The program, a shell's script, and whatever is named like a script. Other arguments may be data."""
    if words and "/" in words[0]:
        yield words[0]
    if words and os.path.basename(words[0]) in _SHELLS:
        yield from [word for word in words[1:] if not word.startswith("-")][:1]
    yield from (word for word in words if word.endswith(_SCRIPT_SUFFIXES))


def _mapped_code(pid: int) -> set[str]:
    mappings = (line.split(maxsplit=5) for line in Path(f"/proc/{pid}/maps").read_bytes().splitlines())
    return {os.fsdecode(each[5]) for each in mappings if len(each) == 6 and b"x" in each[1]}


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
