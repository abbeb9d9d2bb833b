"""A worker's copies of the files that its trials ran, each named by its hash."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path

from triage.model.environment import InputFile
from triage.recorder.channel import worker_folder
from triage.recorder.context import WorkerContext
from triage.recorder.provenance.own_files import NamedFile
from triage.text.hashing import sha256_of, sha256_of_file

# Of the files that a trial was seen to load, such as a framework's build. Beyond these, they are only hashed.
_LARGEST_LOADED = 8 << 20
_LOADED_IN_ALL = 64 << 20
_LARGEST_PATCH = 1 << 20


class Copies:
    """The `stored` of what it returns lies in the worker's folder. The recorder takes it from there."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._latest: dict[NamedFile, tuple[tuple[int, ...], InputFile]] = {}
        self._room = _LOADED_IN_ALL

    def of(self, file: NamedFile, is_loaded: bool = False) -> InputFile:
        """Raises OSError."""
        status = file.path.stat()
        version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if file not in self._latest or self._latest[file][0] != version:
            fits = not is_loaded or status.st_size <= min(_LARGEST_LOADED, self._room)
            if fits and file.role != "argument":
                self._latest[file] = version, self._copy(file, is_loaded)
            else:
                self._latest[file] = (
                    version,
                    InputFile(file.name, file.role, status.st_size, sha256_of_file(file.path)),
                )
        return self._latest[file][1]

    def of_patch(self, patch: str) -> InputFile:
        data = patch.encode(errors="replace")
        file = InputFile("local changes", "changes", len(data), sha256_of([data]))
        if len(data) > _LARGEST_PATCH:
            return file
        if not (copy := self._path(file.sha256)).exists():
            self._path("partial").write_bytes(data)
            self._path("partial").rename(copy)
        return replace(file, stored=str(copy.relative_to(self._context.folder)))

    def _copy(self, file: NamedFile, is_loaded: bool) -> InputFile:
        partial = self._path("partial")
        shutil.copyfile(file.path, partial)
        length, digest = partial.stat().st_size, sha256_of_file(partial)
        copy = self._path(digest)
        if is_loaded and not copy.exists():
            self._room -= length
        os.replace(partial, copy)
        return InputFile(file.name, file.role, length, digest, str(copy.relative_to(self._context.folder)))

    def _path(self, name: str) -> Path:
        folder = worker_folder(self._context.folder, self._context.worker) / "copies"
        folder.mkdir(exist_ok=True)
        return folder / name
