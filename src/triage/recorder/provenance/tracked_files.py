"""Which of a checkout's files bear on a trial: the data that its code names, and the changes that matter."""

import codecs
import contextlib
import fnmatch
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from triage.devices.probe import ProbeError, run_probe
from triage.text.source import FileSource

_LONGEST_SOURCE = 1 << 20
# A name that fits more files than this says too little.
_MOST_MATCHES = 8
_NAME = r"[\w./{}*$-]{0,200}\.[A-Za-z]\w{0,9}"
_QUOTED_NAME, _WORD = re.compile(rf"""["']({_NAME})["']"""), re.compile(rf"(?<![\w./{{}}*$-])({_NAME})\b")
_PLACEHOLDER = re.compile(r"\$?\{[^{}]*\}|\$\w+")
_BUILT_FROM = re.compile(
    r"\.(?:[ch](?:c|h|pp|xx)?|cuh?|in[cl]|[it]pp|s|S|ld|ptx|rs|go|f90|pyx|pxd|proto|fbs|td|cmake|mk|bzl|in)$"
    r"|(?:^|/)(?:CMake\w+\.\w+|(?:GNU)?[Mm]akefile|meson\.build|BUILD|setup\.(?:py|cfg)|(?:pyproject|Cargo)\.toml)$"
)
_HEADER = re.compile(r'diff --git (?:a/(.*) b/\1|"a/(.*)" "b/.*")\n')


def named_in(source: Path, top: Path, commit: str) -> Iterator[Path]:
    """Yield the tracked files that a script names. Watching its every `open` would disturb it."""
    for name in _names(source):
        tracked, base = _tracked(top, commit), os.path.basename(name)
        folder = os.path.basename(os.path.dirname(name))
        bases = fnmatch.filter(tracked, base) if "*" in base and not folder else [base]
        paths = [path for found in bases for path in tracked.get(found, ())] or tracked.get(f"{folder}/", [])
        matches = [path for path in paths if fnmatch.fnmatchcase(f"/{path}", f"*/{name}")]
        yield from (top / path for path in matches if len(matches) <= _MOST_MATCHES)


def changes_by_file(patch: str) -> dict[str, str]:
    """Split a patch by its files, which are named from the top of the checkout."""
    headers = ((_HEADER.match(part), part) for part in re.split(r"(?m)^(?=diff --git )", patch))
    changes: dict[str, str] = defaultdict(str)
    for header, part in headers:
        if header:
            changes[header[1] or os.fsdecode(codecs.escape_decode(header[2])[0])] += part
    return changes


def may_be_built_from(name: str, change: str) -> bool:
    return _BUILT_FROM.search(name) is not None or "\n+Subproject commit " in change


@lru_cache(maxsize=4096)
def _names(copy: Path) -> frozenset[str]:
    """Return the file names in a source, as patterns. A copy is named by its hash, so it never changes."""
    text = FileSource(copy).read(0, _LONGEST_SOURCE).decode(errors="replace")
    is_shell = re.match(r"#!.*sh\b", text)
    names = (_WORD if is_shell else _QUOTED_NAME).findall(re.sub(r"(?m)^\s*#.*", "", text))
    patterns = (re.sub(r"^(?:[.*]*/)+", "", _PLACEHOLDER.sub("*", name)) for name in names)
    # `*.json` would be any file of its kind, so it counts only in a folder that the source names too.
    folders = set(re.findall(r"""["'](?:[\w.-]*/)*(\w[\w-]*)/?["']""", text))
    return frozenset(
        f"{folder}/{name}".lstrip("/")
        for name in set(patterns)
        for folder in (folders if name.startswith("*.") else [""])
        if not name.endswith(".py")
    )


@lru_cache(maxsize=1)
def _tracked(top: Path, commit: str) -> dict[str, list[str]]:
    """Return the tracked files by their base names, and by their folders' with a slash."""
    files = defaultdict(list)
    with contextlib.suppress(ProbeError):
        for path in run_probe(["git", "-C", str(top), "ls-files", "-z"], 10).split("\0"):
            files[os.path.basename(path)].append(path)
            files[f"{os.path.basename(os.path.dirname(path))}/"].append(path)
    return dict(files)
