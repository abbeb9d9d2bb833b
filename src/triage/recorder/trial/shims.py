"""Gets the agent past a wrapper that replaces PYTHONPATH, or the whole environment.

The word of the command that starts Python is replaced by a shim: a shell script of the same name, which puts
our variables back and then becomes that program. Where that could break the command, it is left as it is.
"""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from triage.text.source import FileSource

_LARGEST_SCRIPT = 1 << 16
# Python, its usual entry points, and launchers whose other nodes might not see a shim.
_PROGRAM = re.compile(
    r"python[\d.]*|pytest|py\.test|torchrun|accelerate|deepspeed|tt-run|vllm|mpirun|mpiexec|srun|gdb|nsys|ncu"
)
_SHELL = re.compile(r"(?:ba|da|z|k)?sh")
_CHANGES_VARIABLES = re.compile(r"env|sudo|conda|(?:micro)?mamba|pixi|direnv")
# Such a program runs the command where the shim cannot be read.
_GOES_ELSEWHERE = re.compile(
    r"(?<![\w.-])(?:docker|podman|nerdctl|kubectl|ssh|apptainer|singularity|enroot|bwrap|chroot|su|runuser"
    r"|sbatch|sudo\b.* (?:-\w*u|--user))(?![\w./-])|--container-image"
)
_TAKES_A_NAME = re.compile(r"-[pnemkw]|--(?:python\S*|name|env\w*|with|from|extra|group)|install")
_PASSES_ARGUMENTS = re.compile(r"\$\{?[@*]|sys\.argv|REMAINDER")
_SPLITS_ARGUMENTS = re.compile(r'\beval\b|\$\*|(?<!")\$@')
# One of a shell's words, or what ends a command.
_TOKEN = re.compile(r"""(?:[^\s'"\\;&|()]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")+|[;&|()\n]""", re.S)
_BEFORE_A_COMMAND = re.compile(r"\w+=.*|exec|time|then|do|else|if|while|until|nohup|nice|timeout|flock|[!{]")
_RESTORED = ("PYTHONUNBUFFERED", "PYTHONFAULTHANDLER", "TRIAGE_")


def through_wrappers(command: Sequence[str], env: Mapping[str, str | None], folder: Path) -> list[str]:
    """Return the command to launch. `env` has the variables that triage sets, and shims go into `folder`."""
    words = list(command)
    with contextlib.suppress(OSError):
        for position, word in enumerate(command[1:], 1):
            is_line = re.fullmatch(r"-\w*c", command[position - 1]) and _runs_a_shell(command[:position])
            if not (is_line or _is_program(command, position)):
                continue
            if _is_program(command, 0) or not _can_reach(command[:position], word, folder):
                break
            if is_line:
                words[position] = _in_shell_line(word, env, folder)
            elif _may_lose_variables(command[:position]):
                words[position] = _write_shim(folder / os.path.basename(word), [word], env)
            break
    return words


def script_text(word: str) -> str:
    """Return the code of the script that this word names, without comments. Anything else gives ''."""
    path = shutil.which(word) or word
    data = FileSource(path).read(0, _LARGEST_SCRIPT) if os.path.isfile(path) else b""
    is_script = data.startswith(b"#!") or word.endswith(".sh")
    return re.sub(r"(?m)(?:^|\s)#.*", "", data.decode(errors="replace")) if is_script else ""


def _is_program(words: Sequence[str], position: int) -> bool:
    name = os.path.basename(words[position].strip("\"'"))
    is_value = position > 0 and _TAKES_A_NAME.fullmatch(words[position - 1])
    is_bare_python = name.startswith("python") and position == len(words) - 1
    return bool(_PROGRAM.fullmatch(name)) and not (is_value or is_bare_python or "=" in words[position])


def _runs_a_shell(words: Sequence[str]) -> bool:
    return any(_SHELL.fullmatch(name) or name == "flock" for name in map(os.path.basename, words))


def _may_lose_variables(wrappers: Sequence[str]) -> bool:
    return any(_CHANGES_VARIABLES.fullmatch(os.path.basename(word)) or script_text(word) for word in wrappers)


def _can_reach(wrappers: Sequence[str], word: str, folder: Path) -> bool:
    """Tell whether the wrappers will run the word as a program, here and as a user who can read a shim."""
    scripts = "\n".join(
        script_text(name) for name in wrappers if not _CHANGES_VARIABLES.fullmatch(os.path.basename(name))
    )
    is_compared = re.search(rf"(?<![\w-]){re.escape(word)}[\"']?\s*[)|\]]", scripts)
    is_split = shlex.quote(str(folder)) != str(folder) and _SPLITS_ARGUMENTS.search(scripts)
    if is_compared or is_split or _GOES_ELSEWHERE.search(f"{' '.join(wrappers)}\n{scripts}"):
        return False
    return not scripts.strip() or bool(_PASSES_ARGUMENTS.search(scripts))


def _in_shell_line(line: str, env: Mapping[str, str | None], folder: Path) -> str:
    """Put a shim before the Python of each command in the line of `sh -c`."""
    commands: list[list[re.Match[str]]] = [[]]
    for token in _TOKEN.finditer(line) if "<<" not in line else ():
        if token[0] in ";&|()\n":
            commands.append([])
        else:
            commands[-1].append(token)
    for tokens in reversed(commands):
        words = [token[0] for token in tokens]
        at = next((position for position in range(len(words)) if _is_program(words, position)), None)
        if at is None or not _can_reach(words[:at], words[at], folder):
            continue
        if at == 0 or _BEFORE_A_COMMAND.fullmatch(words[0]) or _may_lose_variables(words[:1]):
            shim, start = shlex.quote(_write_shim(folder / "env", [], env)), tokens[at].start()
            line = f"{line[:start]}{shim} {line[start:]}"
    return line


def _write_shim(path: Path, program: Sequence[str], env: Mapping[str, str | None]) -> str:
    agent = shlex.quote((env["PYTHONPATH"] or "").split(os.pathsep)[0])
    lines = [
        "#!/bin/sh",
        f'case "$PYTHONPATH:" in {agent}:*) ;;',
        f'*) export PYTHONPATH={agent}"${{PYTHONPATH:+:$PYTHONPATH}}" ;; esac',
        *(
            f'[ -n "${{{name}+set}}" ] || export {name}={shlex.quote(value)}'
            for name, value in env.items()
            if value is not None and name.startswith(_RESTORED) and name.isidentifier()
        ),
        f'exec /usr/bin/env {shlex.join(program)} "$@"\n',
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(os.fsencode("\n".join(lines)))
    path.chmod(0o700)
    if not os.access(path, os.X_OK):
        raise PermissionError(f"{path} is on a file system that runs no programs")
    return str(path)
