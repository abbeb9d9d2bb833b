"""Which files are the user's, what a session calls each, and a worker's copies of them."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from triage.model.environment import InputFile, InputRole
from triage.model.plan import Plan, fill
from triage.model.stacks import Frame
from triage.planning.script_imports import imports_of
from triage.recorder.channel import worker_folder
from triage.recorder.context import WorkerContext
from triage.text.hashing import sha256_of, sha256_of_file

_OURSELVES = Path(__file__).parents[2]
_SYSTEM = re.compile(r"/(?:usr/(?!src/)|lib\w*/|s?bin/|etc/|proc/|sys/|dev/|opt/(?:conda|nvidia|rocm))")
# Of the files that a trial was seen to load, such as a framework's build. Beyond these, they are only hashed.
_LARGEST_LOADED = 8 << 20
_LOADED_IN_ALL = 64 << 20
_LARGEST_PATCH = 1 << 20


@dataclass(frozen=True)
class NamedFile:
    role: InputRole
    name: str
    path: Path


def sources(plan: Plan) -> Iterator[NamedFile]:
    """The script, and the helpers that can be told without running it."""
    if plan.script is None:
        return
    script = Path(plan.script).resolve()
    as_typed = (word for word in plan.command if "\0" not in word and os.path.abspath(word) == plan.script)
    yield NamedFile("script", next(as_typed, plan.script), script)
    helpers = [
        *imports_of(script).helpers,
        *(Path(os.path.normpath(script.parent / name)) for name in plan.files),
    ]
    for helper in dict.fromkeys(helpers):
        if helper.is_relative_to(script.parent):
            yield NamedFile("helper", str(helper.relative_to(script.parent)), helper)


def data_files(plan: Plan, known: set[Path]) -> Iterator[NamedFile]:
    yield from (NamedFile("attachment", name, Path(name).resolve()) for name in plan.attach)
    listed_already = known | {Path(name).resolve() for name in plan.attach}
    words = (fill(word, arm.factors) for arm in plan.arms for word in plan.command[1:])
    for name in dict.fromkeys(name for word in words for name in (word, word.partition("=")[2])):
        is_input = os.path.isfile(name) and not name.startswith(("/proc/", "/dev/"))
        if is_input and (path := Path(name).resolve()) not in listed_already:
            yield NamedFile("argument", name, path)


def loaded_file(path: Path, plan: Plan, roots: Iterable[Path], session_folder: Path) -> NamedFile | None:
    """None unless it lies below one of `roots`, and belongs to no installed package, cache or session."""
    root = max((each for each in roots if path.is_relative_to(each)), default=None)
    if root is None or not os.path.isfile(path) or not Frame(str(path), None, "").own:
        return None
    if _SYSTEM.match(str(path)) or path.is_relative_to(_OURSELVES) or path.is_relative_to(session_folder):
        return None
    between = [folder for folder in path.parents if root in folder.parents]
    if any(folder.name.startswith(".") or _is_installation(folder) for folder in between):
        return None
    if _is_installation(root) and path.relative_to(root).parts[0] in ("bin", "lib"):
        return None
    if plan.script and path.is_relative_to(beside := Path(plan.script).resolve().parent):
        return NamedFile("helper", str(path.relative_to(beside)), path)
    return NamedFile("loaded", os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path), path)


def _is_installation(folder: Path) -> bool:
    return any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta", "bin/python3"))


class Copies:
    """Each is named by its hash, and lies in the worker's folder. The recorder takes it from there."""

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
                kept = self._copy(file, is_loaded)
            else:
                kept = InputFile(file.name, file.role, status.st_size, sha256_of_file(file.path))
            self._latest[file] = version, kept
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
