"""Keeps sessions that lie in a checkout from being staged by `git add`, or erased by a hook's `git clean`."""

import contextlib
import os
import re
import shlex
import shutil
from pathlib import Path

# All that triage puts into the sessions folder, which may hold the user's own files too.
_OURS = (f"{'[0-9]' * 8}-{'[0-9]' * 6}-*", ".reruns", ".gitignore")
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


def ignore_session(folder: Path) -> None:
    """Make git ignore a new session, and in a checkout also the older sessions and the bundles beside it."""
    (folder / ".gitignore").write_text("*\n")
    sessions = folder.resolve().parent
    if _checkout_of(sessions) not in (None, sessions):
        with contextlib.suppress(OSError), (sessions / ".gitignore").open("x") as file:
            file.write("".join(f"/{pattern}\n" for pattern in _OURS))


def sparing_git(folder: Path, shims: Path, path: str) -> str:
    """Return a PATH whose `git clean` spares the sessions beside `folder`. That `git` goes into `shims`."""
    sessions, git = folder.resolve().parent, shutil.which("git", path=path)
    if git is None or (top := _checkout_of(sessions)) is None:
        return path
    inside = re.sub(r"[][*?\\]", r"\\\g<0>", str("/" / sessions.relative_to(top))).rstrip("/")
    patterns = [f"{inside}/{name}{below}" for name in _OURS for below in ("", "/**")]
    excluded, negated = (shlex.join(f"--exclude={sign}{text}" for text in patterns) for sign in ("", "!"))
    with contextlib.suppress(OSError):
        shims.mkdir(parents=True, exist_ok=True)
        (shims / "git").write_text(_GIT.format(git=shlex.quote(git), excluded=excluded, negated=negated))
        (shims / "git").chmod(0o700)
    return f"{shims}{os.pathsep}{path}"


def _checkout_of(folder: Path) -> Path | None:
    return next((top for top in (folder, *folder.parents) if os.path.lexists(top / ".git")), None)
