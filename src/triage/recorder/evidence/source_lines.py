"""Adds to each frame its line of source, while the files are at hand."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from triage.model.stacks import Frame, Stack
from triage.text.sanitize import one_line
from triage.text.source import FileSource

_LARGEST_SOURCE = 4 << 20


def with_sources(stack: Stack, cwd: Path, copies: Mapping[Path, Path]) -> Stack:
    """`copies` hold the script as it was launched, since it may have been edited since."""
    files: dict[str, list[bytes]] = {}

    def with_source(frame: Frame) -> Frame:
        if frame.file not in files and "\0" not in frame.file:
            path = (cwd / frame.file).resolve()
            files[frame.file] = FileSource(copies.get(path, path)).read(0, _LARGEST_SOURCE).splitlines()
        lines = files.get(frame.file, [])
        if not frame.line or not 0 < frame.line <= len(lines):
            return frame
        return replace(frame, source=one_line(lines[frame.line - 1].decode(errors="replace")))

    threads = tuple(
        replace(thread, frames=tuple(map(with_source, thread.frames))) for thread in stack.threads
    )
    return replace(stack, threads=threads)
