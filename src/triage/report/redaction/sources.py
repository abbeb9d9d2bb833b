"""Gathers what is private about one session, also what its earlier bundles hid, and makes its redactor."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from triage.analysis.trial.digests import named_hashes
from triage.analysis.trial.stats import stats_of
from triage.model.serialization import decode, encode
from triage.report.redaction.command_line import CommandLine
from triage.report.redaction.finders import Finder, by_regex, pattern_finder
from triage.report.redaction.identity import DESCRIPTIONS, identity_finders, local_host, stand_in
from triage.report.redaction.redactor import OVERLAP, Redactor
from triage.report.redaction.search_block import SearchBlock, Uncoloured
from triage.report.redaction.secret_values import is_ordinary
from triage.report.redaction.secrets import (
    Named,
    as_bytes,
    is_secret_anywhere,
    one_finder_for,
    secret_finders,
    secrets_in_variables,
)
from triage.report.redaction.shapes import credentials_in, labelled_secrets, shape_finders
from triage.report.redaction.source_code import syntax_of
from triage.session import layout
from triage.session.model import Session
from triage.session.reader import Reader
from triage.text.errors import UserError
from triage.text.secret_names import name_certainty
from triage.text.source import FileSource, Source

_DIGEST = re.compile(r"[0-9a-fA-F]{8,128}")
_LONGEST_INPUT_READ = 1 << 20
# Each of these costs a search of every file. Any further secrets share one search, which is slower.
_MOST_SEARCHED_SINGLY = 200
_BLOCK = 1 << 20
_HOST_VARIABLES = {"name": "HOSTNAME", "user": "USER", "home": "HOME"}
FILE = f"{layout.PRIVATE}/redaction.json"


def redactor_for(session: Session, reader: Reader, patterns: Sequence[str] = ()) -> Redactor:
    """`patterns` add to the plan's own."""
    folder = reader.folder
    remembered = read_remembered(folder)
    environments = [*_recorded_environments(folder), *remembered.environments, os.environ]
    inputs = list(_inputs(session, folder))
    in_files = _secrets_in_files(inputs, _logs(session, reader))
    secrets = [
        *_secrets_in_session(session),
        *(secret for each in environments for secret in _secrets_in_environment(each)),
        *in_files[:_MOST_SEARCHED_SINGLY],
    ]
    evidence = _evidence_words(session, inputs)
    hosts = [*_recorded_hosts(session), local_host(), *map(_host_in, environments)]
    patterns = list(dict.fromkeys([*session.plan.redact, *remembered.patterns, *patterns]))
    finders = [
        *secret_finders(secrets, evidence),
        *one_finder_for(in_files[_MOST_SEARCHED_SINGLY:], evidence),
        *shape_finders(),
        *(pattern_finder(each, number) for number, each in enumerate(patterns, 1)),
        *identity_finders(hosts),
    ]
    finders += _folder_name_finders(session.plan.name, Redactor(finders))
    return Redactor(finders, {value.encode() for value in _hashes(session) if _DIGEST.fullmatch(value)})


def known_only_here(session: Session, folder: Path, redactor: Redactor) -> dict[str, str]:
    """The variables and names of this process that `redactor` has replaced, and that the session lacks."""
    recorded = list(_recorded_environments(folder))
    found = {
        name: value
        for name, value in os.environ.items()
        if all(each.get(name) != value for each in recorded)
        and any(
            as_bytes(secret) in redactor.values_found for _, secret in _secrets_in_environment({name: value})
        )
    }
    hosts = [*_recorded_hosts(session), *map(_host_in, recorded)]
    for key, value in [*_host_in(os.environ).items(), *local_host().items()]:
        is_new = all(host.get(key) != value for host in hosts)
        if value and is_new and redactor.counts[DESCRIPTIONS[key], stand_in(key, value)]:
            found[_HOST_VARIABLES[key]] = value
    return found


def _folder_name_finders(name: str, redactor: Redactor) -> list[Finder]:
    """The folder's name comes from the plan's, changed and cut so that a secret in it is hard to know."""
    actual, clean = layout.fit_for_a_folder(name), layout.fit_for_a_folder(redactor.text(name))
    if actual == clean:
        return []
    search = by_regex(actual.encode(), rb"\d{8}-\d{6}-(%s)" % re.escape(actual.encode()))
    return [Finder("the session's name", "guess", search, clean)]


def _recorded_environments(folder: Path | None) -> Iterator[dict[str, str]]:
    try:
        lines = (folder / layout.ENVIRONMENTS).read_bytes().splitlines() if folder else []
    except OSError:
        return
    for line in lines:
        try:
            yield {name: value for name, value in json.loads(line).items() if isinstance(value, str)}
        except (ValueError, AttributeError, RecursionError):
            continue


def _recorded_hosts(session: Session) -> Iterator[Mapping[str, str | None]]:
    yield session.environment.host
    yield from ({"name": worker.start.host} for worker in session.workers.values() if worker.start)
    asked = {host for trial in session.trials for look in trial.evidence for host in look.hosts}
    yield from ({"name": host} for host in sorted(asked))


def _host_in(environment: Mapping[str, str]) -> dict[str, str | None]:
    user = environment.get("SUDO_USER") or environment.get("USER") or environment.get("LOGNAME")
    return {"name": environment.get("HOSTNAME"), "user": user, "home": environment.get("HOME")}


def _secrets_in_session(session: Session) -> Iterator[Named]:
    plan, starts = session.plan, [trial.start for trial in session.trials]
    tables: list[Mapping[str, str | None]] = [session.environment.variables, *(start.env for start in starts)]
    for table in (*(arm.env for arm in plan.arms), *(arm.values for arm in plan.arms), *tables):
        yield from secrets_in_variables((name, value) for name, value in table.items() if value)
    # A search may not have tried each of its values.
    factors = plan.search.factors if plan.search else ()
    yield from secrets_in_variables((each.name, value) for each in factors for value in each.values if value)
    for command in dict.fromkeys([plan.command, *(start.command for start in starts)]):
        yield from _labelled(SearchBlock(CommandLine(command).data))
    for hook in plan.hooks.values():
        yield from _labelled(SearchBlock(as_bytes(hook)))


def _secrets_in_environment(environment: Mapping[str, str]) -> Iterator[Named]:
    yield from secrets_in_variables(environment.items())
    # Such as a connection string, or options for a program.
    for name, value in environment.items():
        yield from ((name, secret) for _, secret in _secrets_in_file(SearchBlock(as_bytes(value))))


def _secrets_in_file(block: SearchBlock) -> Iterator[Named]:
    """A file has many more labels than a command has, so a plain word from it is only a guess."""
    return ((label, value) for label, value in _labelled(block) if _is_telling(label, value))


def _secrets_in_files(inputs: Sequence[SearchBlock], logs: Iterable[Source]) -> list[Named]:
    """Return each value that is labelled as a secret, with its first label."""
    labels: dict[str, str] = {}
    for label, value in chain(*map(_secrets_in_file, inputs), *map(_secrets_in_log, logs)):
        labels.setdefault(value, label)
    return [(label, value) for value, label in labels.items()]


def _secrets_in_log(log: Source) -> Iterator[Named]:
    """All of it is searched, since a value may be labelled in a part that is trimmed, and bare in another."""
    size = log.size()
    for start in range(0, size, _BLOCK):
        data = log.read(start, _BLOCK + OVERLAP)
        if start + len(data) < size and (last_line := data.rfind(b"\n", _BLOCK)) > 0:
            # Half a line could give half a secret.
            data = data[:last_line]
        block = Uncoloured(SearchBlock(data)) if b"\x1b" in data else SearchBlock(data)
        yield from _secrets_in_file(block)
        credentials = ((label, os.fsdecode(value)) for label, value in credentials_in(block))
        yield from (secret for secret in credentials if _is_telling(*secret))


def _logs(session: Session, reader: Reader) -> Iterator[Source]:
    """Yield all text that the trials and hooks wrote, the patches, and the inputs that are long."""
    if reader.folder is None:
        # The last run's stream is the whole bare log, also if that is gzipped or came through a pipe.
        yield from (reader.stream(trial.number, layout.STDOUT) for trial in session.trials[-1:])
        return
    long_inputs = (file.stored for file in session.inputs if file.size > _LONGEST_INPUT_READ)
    paths = [reader.folder / name for name in long_inputs if name and layout.is_safe_member(name)]
    for top in (layout.TRIALS, f"{layout.INPUTS}/changes"):
        for parent, folders, names in os.walk(reader.folder / top):
            # These hold code and numbers, and are large.
            folders[:] = sorted(set(folders) - {layout.OPS, "stacks"})
            paths += [Path(parent, name) for name in sorted(names)]
    for path in paths:
        is_text = path.name in layout.STREAMS or b"\0" not in FileSource(path).read(0, 4096).lstrip(b"\0")
        if is_text and not path.is_symlink():
            yield FileSource(path)


def _is_telling(label: str, value: str) -> bool:
    is_pin = value.isdigit() and name_certainty(label) == "certain"
    return is_pin or len(value) >= 20 or not is_ordinary(value)


def _labelled(block: SearchBlock) -> Iterator[Named]:
    for each in labelled_secrets(block):
        value = block.data[each.start : each.end].decode(errors="surrogateescape")
        # A `key` of a table or a cache may be a hash that the output needs.
        if each.certainty != "unlikely" and is_secret_anywhere(value, each.certainty):
            yield each.label, value


def _inputs(session: Session, folder: Path | None) -> Iterator[SearchBlock]:
    for stored in dict.fromkeys(file.stored for file in session.inputs):
        if folder and stored and layout.is_safe_member(stored):
            data = FileSource(folder / stored).read(0, _LONGEST_INPUT_READ)
            if b"\0" not in data:
                yield SearchBlock(data, syntax_of(stored, data))


def _evidence_words(session: Session, inputs: Sequence[SearchBlock]) -> set[bytes]:
    """The words of the code, the frames and the cases."""
    texts = {series.case or "" for trial in session.trials for series in stats_of(trial).series}
    stacks = (stack for trial in session.trials for each in trial.evidence for stack in each.stacks)
    for frame in (frame for stack in stacks for thread in stack.threads for frame in thread.frames):
        texts |= {frame.file, frame.function}
    words = set(re.findall(rb"\w+", as_bytes(" ".join(texts))))
    words = words.union(*(block.code.words() for block in inputs if block.code))
    return words | {part for word in words for part in word.split(b"_")}


def _hashes(session: Session) -> Iterator[str]:
    yield from (file.sha256 for file in session.inputs)
    yield from filter(None, session.environment.git.values())
    yield from filter(None, (arm.commit for arm in session.plan.arms))
    if search := session.plan.search:
        yield from filter(None, [search.good, search.bad, session.search and session.search.commit])
    for each in session.provenances.values():
        yield from filter(None, [each.commit, each.changes and each.changes.sha256])
    for trial in session.trials:
        stats = stats_of(trial)
        yield from filter(None, [trial.ops and trial.ops.digest])
        yield from (value for values in named_hashes(stats).values() for value in values)
        yield from (series.mismatch.expected for series in stats.series if series.mismatch)
        yield from (group.value for series in trial.heartbeats.series for group in series.digests)


@dataclass(frozen=True)
class Remembered:
    # Those given to `triage bundle --redact`.
    patterns: tuple[str, ...] = ()
    # Secrets and names that only the shell that wrote a bundle knew.
    environments: tuple[Mapping[str, str], ...] = ()


def read_remembered(folder: Path | None) -> Remembered:
    if folder is None:
        return Remembered()
    try:
        return decode(Remembered, json.loads((folder / FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return Remembered()
    except (OSError, ValueError, RecursionError) as error:
        # Going on without it would show what it hides.
        raise UserError(
            f"Cannot read {folder / FILE} ({error}). Mend it, or delete it and give each --redact again."
        ) from None


def remember(folder: Path, patterns: tuple[str, ...], environment: Mapping[str, str]) -> None:
    old = read_remembered(folder)
    is_new = environment and environment not in old.environments
    new = Remembered(
        tuple(dict.fromkeys((*old.patterns, *patterns))),
        (*old.environments, environment) if is_new else old.environments,
    )
    if new != old:
        (folder / layout.PRIVATE).mkdir(mode=0o700, exist_ok=True)
        layout.write_atomically(folder / FILE, json.dumps(encode(new), indent=1).encode())
