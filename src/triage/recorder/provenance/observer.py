"""A worker's look at what each trial runs. It tells the recorder, which stores what is new."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from triage.devices.probe import Background, ProbeError
from triage.model.environment import InputFile
from triage.model.journal import TrialStarted
from triage.recorder.context import WorkerContext
from triage.recorder.messages import Observed, PythonSeen
from triage.recorder.process.tree import Child
from triage.recorder.provenance import own_files
from triage.recorder.provenance.environment import GitState, read_checkout
from triage.recorder.provenance.own_files import Copies, NamedFile
from triage.recorder.provenance.sightings import Sightings, names_in_file, names_in_shell, variables_read
from triage.recorder.provenance.tracked_files import changes_by_file, may_be_built_from, named_in
from triage.text.humanize import listed

_FIRST_SAMPLE_SECONDS = 0.05
_SAMPLE_DEADLINE = 1.0
_MOST_LOADED = 2000
# Other data that the code names is only hashed, so that a rerun can say that it is missing.
_LARGEST_DATA = 256 << 10
_PRIVATE_DATA = re.compile(r"(?i)^\.|secret|credential|\.(?:env|pem|key|p12|pfx)$")


class Observer:
    """One for each trial. Only a recorder's first is `with_data`, since trials may write to such files."""

    def __init__(self, context: WorkerContext, copies: Copies, start: TrialStarted, with_data: bool) -> None:
        self._context, self._copies, self._start, self._with_data = context, copies, start, with_data
        self._sent = Observed(start.trial)
        self._sightings = Sightings()
        self._roots = [Path.cwd()]
        self._sample: Background[None] | None = None
        self._launched = self._next_sample = 0.0
        self._files: dict[Path, InputFile] = {}
        self._checkout: GitState | None = None
        self._began_ns = 0
        # Where each source's copy lies, for the lines of a stack.
        self.source_copies: dict[Path, Path] = {}

    def before_launch(self) -> None:
        """Call it after the `before` hook, which may check out or build other code."""
        plan = self._context.plan
        if plan.script and not plan.shipped:
            self._roots.append(Path(plan.script).resolve().parent)
        sources = list(own_files.sources(plan))
        self._keep(sources, is_loaded=False)
        data = list(own_files.data_files(plan, {file.path for file in sources})) if self._with_data else []
        observed = replace(self._sent, files=tuple(self._files.values()), data=tuple(self._copied(data)))
        if checkout := read_checkout(self._roots):
            self._roots.append(checkout.top)
            self._checkout, observed = checkout, replace(observed, commit=checkout.commit)
        self._send(self._with_patch(observed, with_python=False))
        self._began_ns = time.time_ns()
        self._sightings.add_command(self._start.command, os.getcwd())
        self._roots += [Path(path).parent for path in self._sightings.files if not _is_installed(path)]
        self._launched = time.monotonic()
        self._next_sample = self._launched + _FIRST_SAMPLE_SECONDS

    def sample(self, child: Child, at_once: bool = False) -> None:
        """Native code shows only in a living process. Samples get ever rarer, since most loads early."""
        now = time.monotonic()
        if (at_once or now >= self._next_sample) and (self._sample is None or self._sample.done):
            self._next_sample = 2 * now - self._launched
            processes = child.tree()
            self._sample = Background(lambda: self._sightings.add_processes(processes))

    def last_sample(self, child: Child) -> None:
        self._await_sample()
        if child.status is None:
            self.sample(child, at_once=True)
            self._await_sample()

    def _await_sample(self) -> None:
        if self._sample:
            with contextlib.suppress(ProbeError):
                self._sample.result("the look at its libraries", _SAMPLE_DEADLINE)

    def report_loaded(self) -> None:
        context, seen = self._context, self._sightings
        seen.add_agents(context.agent_folder)
        loaded = dict(self._loaded())
        self._keep(loaded, is_loaded=True)
        if edited := [file.name for file, changed in loaded.items() if _changed_at(file.path) != changed]:
            context.journal.note(
                f"{listed(edited)} changed while it ran, so the copy may not be what it loaded.",
                self._start.trial,
            )
        self._keep_named_data()
        files = tuple(self._files.values())
        pythons = tuple(seen.pythons.values()) or self._python_of_the_command()
        observed = replace(self._sent, files=files, data=(), pythons=pythons, variables=self._variables())
        # A hook may have installed the checkout's modules, and without the agent any may have been loaded.
        observed = self._with_patch(observed, bool(context.plan.before or (pythons and not seen.pythons)))
        self._send(replace(observed, frameworks=tuple(sorted(seen.frameworks))))

    def _with_patch(self, observed: Observed, with_python: bool) -> Observed:
        """Add the local changes, as they were at the launch, of the files that bear on the trial."""
        checkout, plan = self._checkout, self._context.plan
        if checkout is None or not checkout.patch:
            return observed
        words = (*self._start.command, *(plan.before or "").split(), *plan.attach)
        named = (name for word in words for name in (word, word.partition("=")[2]))
        used = {*map(str, self._files), *map(os.path.abspath, named), *self._sightings.files.copy()}
        changes = changes_by_file(checkout.patch)
        kept = {
            name: change
            for name, change in changes.items()
            if str(checkout.top / name) in used
            or may_be_built_from(name, change)
            or (with_python and name.endswith(".py"))
        }
        observed = replace(observed, patched=tuple(kept), other_changes=len(changes) - len(kept))
        with contextlib.suppress(OSError):
            return replace(observed, changes=self._copies.of_patch("".join(kept.values())) if kept else None)
        return observed

    def _keep_named_data(self) -> None:
        """Keep the tracked files that the code names, but not those that the trial has written."""
        context, checkout = self._context, self._checkout
        if checkout is None:
            return
        for source in list(self.source_copies.values()):
            for path in named_in(source, checkout.top, checkout.commit):
                file = own_files.loaded_file(path, context.plan, self._roots, context.folder)
                is_input = (_changed_at(path) or self._began_ns) < self._began_ns
                if file and is_input and path not in self._files and not path.is_symlink():
                    if _PRIVATE_DATA.search(path.name) or path.stat().st_size > _LARGEST_DATA:
                        file = NamedFile("argument", os.path.relpath(path), path)
                    self._keep([file], is_loaded=True)

    def _loaded(self) -> Iterator[tuple[NamedFile, int]]:
        context, count = self._context, len(self._files)
        for name, changed in sorted(self._sightings.files.copy().items()):
            path = Path(os.path.realpath(os.path.dirname(name))) / os.path.basename(name)
            file = own_files.loaded_file(path, context.plan, self._roots, context.folder)
            if file and count < _MOST_LOADED and self._files.keys().isdisjoint({path, path.resolve()}):
                count += 1
                yield file, changed

    def _keep(self, files: Iterable[NamedFile], is_loaded: bool) -> None:
        for file in files:
            with contextlib.suppress(OSError):
                copy = self._files[file.path] = self._copies.of(file, is_loaded)
                if copy.stored:
                    self.source_copies[file.path] = self._context.folder / copy.stored

    def _copied(self, files: Iterable[NamedFile]) -> Iterator[InputFile]:
        for file in files:
            with contextlib.suppress(OSError):
                yield self._copies.of(file)

    def _python_of_the_command(self) -> tuple[PythonSeen, ...]:
        """For a trial with no agent."""
        program = self._start.command[0]
        found = shutil.which(program) if re.fullmatch(r"python[\d.]*", os.path.basename(program)) else None
        return (PythonSeen(os.path.abspath(found)),) if found else ()

    def _variables(self) -> dict[str, str | None]:
        names = self._sightings.variables.union(
            names_in_shell(" ".join([*self._start.command, self._context.plan.before or ""])),
            *map(names_in_file, self.source_copies),
        )
        inherited = {name: value for name, value in os.environ.items() if name not in self._start.env}
        return variables_read(names, self._context.arm.environment(inherited))

    def _send(self, observed: Observed) -> None:
        if observed != self._sent:
            self._sent = observed
            self._context.send(observed)


def _is_installed(path: str) -> bool:
    """Such as an environment's `python`, whose neighbours are not the user's."""
    return os.path.basename(os.path.dirname(path)) == "bin"


def _changed_at(path: Path) -> int | None:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime_ns
    return None
