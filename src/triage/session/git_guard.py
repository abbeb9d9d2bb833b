"""Keeps sessions that lie in a checkout from being staged by `git add`, or erased by `git clean`."""

import contextlib
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from triage.text.source import FileSource

# All that triage puts into the sessions folder, which may hold the user's own files too.
_OURS = (f"{'[0-9]' * 8}-{'[0-9]' * 6}-*", ".reruns", ".shims", ".gitignore")
# `git clean -x` disregards every file of settings, and heeds only -e. With -X it removes what -e names.
_GIT = """#!/bin/sh
state=options only_ignored=
for word; do case $word in --*) ;; -*X*) only_ignored=1 ;; esac; done
for word; do
    shift
    set -- "$@" "$word"
    case $state:$word in
        options:-C | options:-c | options:--git-dir | options:--work-tree) state=value ;;
        value:* | options:-*) state=options ;;
        options:clean)
            state=rest
            if [ "$only_ignored" ]; then set -- "$@" {negated}; else set -- "$@" {excluded}; fi ;;
        *) state=rest ;;
    esac
done
exec {git} "$@"
"""
# In a shell's line, or in a list of arguments.
_GIT_CLEAN = re.compile(rb"(?i)\bgit\b.{0,200}\bclean\b")
_LONGEST_SCRIPT = 1 << 20


def ignore_session(folder: Path) -> None:
    """Make git ignore a new session, and in a checkout also the older sessions and the bundles beside it."""
    (folder / ".gitignore").write_text("*\n")
    sessions = folder.resolve().parent
    if _checkout_of(sessions) not in (None, sessions):
        with contextlib.suppress(OSError), (sessions / ".gitignore").open("x") as file:
            file.write("".join(f"/{pattern}\n" for pattern in _OURS))


def sparing_git(folder: Path, path: str) -> str:
    """Return a PATH on which `git clean` spares the sessions beside `folder`.

    CMake remembers where it found git, so only what may clean gets ours, which outlives the session.
    """
    sessions, git = folder.resolve().parent, shutil.which("git", path=path)
    if (sessions.parent / "session.json").exists() and sessions.name == "experiments":
        # It lies within the session of a `why`, which must be spared too.
        sessions = sessions.parents[1]
    shims, top = sessions / ".shims", _checkout_of(sessions)
    if git is None or top is None or Path(git).parent == shims:
        return path
    inside = re.sub(r"[][*?\\]", r"\\\g<0>", str("/" / sessions.relative_to(top))).rstrip("/")
    patterns = [f"{inside}/{name}{below}" for name in _OURS for below in ("", "/**")]
    excluded, negated = (shlex.join(f"--exclude={sign}{text}" for text in patterns) for sign in ("", "!"))
    with contextlib.suppress(OSError):
        shims.mkdir(parents=True, exist_ok=True)
        # Another worker may be running it.
        partial = shims / f"git-{os.urandom(4).hex()}"
        partial.write_text(_GIT.format(git=shlex.quote(git), excluded=excluded, negated=negated))
        partial.chmod(0o755)
        partial.replace(shims / "git")
    return f"{shims}{os.pathsep}{path}"


def may_clean(hook: str, path: str) -> bool:
    """Say whether a hook speaks of cleaning, or runs a script, which may run any other."""
    words = re.findall(r"[\w./~+-]+", hook)
    programs = filter(None, (shutil.which(os.path.expanduser(word), path=path) for word in words))
    is_script = any(word.endswith((".sh", ".py")) or word == "make" for word in words)
    return "clean" in hook or is_script or any(FileSource(Path(one)).read(0, 2) == b"#!" for one in programs)


def says_git_clean(command: Sequence[str]) -> bool:
    """Say whether a trial's command, or a script in it, plainly cleans. Any other keeps its PATH."""
    line = " ".join(command)
    names = {"Makefile" if word == "make" else word for word in re.findall(r"[\w./+-]+", line)}
    scripts = [FileSource(name).read(0, _LONGEST_SCRIPT) for name in names if _is_script(name)]
    return any(map(_GIT_CLEAN.search, [line.encode(errors="replace"), *scripts]))


def _is_script(name: str) -> bool:
    if not os.path.isfile(name):
        return False
    return name.endswith((".sh", ".py", "Makefile")) or FileSource(name).read(0, 2) == b"#!"


def _checkout_of(folder: Path) -> Path | None:
    return next((top for top in (folder, *folder.parents) if os.path.lexists(top / ".git")), None)
