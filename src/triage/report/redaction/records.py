"""Redacts a session's records field by field, so that verdicts, figures and file names keep their meaning."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar, cast, get_args, get_origin, get_type_hints

from triage.analysis.trial.stats import stats_of
from triage.heartbeats.overrides import parse_overrides
from triage.model.blocks import Code
from triage.model.environment import Environment, InputFile
from triage.model.evidence import Evidence, ProcessState
from triage.model.finding import Finding
from triage.model.heartbeats import PHASES, Heartbeats, Series
from triage.model.journal import HookRan, TrialStarted, WorkerStarted
from triage.model.op_findings import OP_KINDS
from triage.model.plan import Arm, Plan
from triage.model.search import Search
from triage.model.search_table import SEARCHES
from triage.model.stacks import Frame, Stack
from triage.planning.options import STORED_KEYS
from triage.report.redaction.identity import DESCRIPTIONS, stand_in
from triage.report.redaction.json_lines import CONTRACT_WORDS, SHORTEST_PRIVATE_NUMBER
from triage.report.redaction.redactor import Redactor
from triage.session import layout
from triage.session.model import Session, Trial
from triage.text.errors import UserError

T = TypeVar("T")

_STREAM = "|".join(map(re.escape, layout.STREAMS))
_OUR_PART = re.compile(
    rf"{layout.TRIALS}/\d+/(?:(?:{_STREAM})\Z)?|{layout.INPUTS}/(?:script/|attached/|loaded/|changes/)?|"
)
_UNFIT_IN_A_NAME = re.compile("[\x00-\x1f\x7f-\x9f\\\\\ud800-\udfff]")
_LONGEST_NAME_PART = 255
_DIGESTS_KEPT = 64


class Records:
    def __init__(self, redactor: Redactor) -> None:
        self.redactor = redactor
        self._members: dict[str, str] = {}
        self._taken: set[str] = set()
        # The threads of a large job repeat a few frames many thousand times.
        self._frames: dict[Frame, Frame] = {}

    def session(self, session: Session) -> Session:
        """All but its path, which the user named and may need again."""
        return self.clean(session) if self.redactor.active else session

    def clean(self, value: T) -> T:
        return cast(T, self._clean(value, None))

    def member(self, name: str) -> str:
        """The name in a bundle of a session's file: the same at each call, and no other file's."""
        if name not in self._members:
            ours = cast(re.Match[str], _OUR_PART.match(name))[0]
            theirs = _UNFIT_IN_A_NAME.sub("_", self.redactor.text(name[len(ours) :]))
            chosen = ours + "/".join(map(_shortened, theirs.split("/")))
            # Some file systems ignore case.
            while chosen.casefold() in self._taken or chosen == ours + layout.TRIAL_STATS:
                chosen += "~"
            self._taken.add(chosen.casefold())
            self._members[name] = chosen
        return self._members[name]

    def _clean(self, value: Any, key: str | None, fixed: frozenset[str] = CONTRACT_WORDS) -> Any:
        """Redact every string in the value, at any depth, but the `fixed` words."""
        if isinstance(value, str):
            return value if value in fixed else self.redactor.text(value, key)
        if isinstance(value, Frame):
            return self._frames.get(value) or self._frames.setdefault(value, self._record(value))
        if isinstance(value, Path):
            return Path(self.redactor.text(str(value)))
        if isinstance(value, (tuple, list, set, frozenset)):
            make = getattr(value, "_make", type(value))
            return make(self._clean(item, key, fixed) for item in value)
        if isinstance(value, Mapping):
            return {
                self._clean(name, None, fixed): self._entry(name, item, fixed) for name, item in value.items()
            }
        return self._record(value) if dataclasses.is_dataclass(value) else value

    def _entry(self, name: object, item: Any, fixed: frozenset[str]) -> Any:
        if not isinstance(name, str):
            return self._clean(item, None, fixed)
        if type(item) is int and name not in CONTRACT_WORDS and item >= 10 ** (SHORTEST_PRIVATE_NUMBER - 1):
            redacted = self.redactor.text(str(item), name)
            return redacted if re.fullmatch(r"REDACTED(_\d+)?", redacted) else item
        return self._clean(item, name, fixed)

    def _record(self, record: Any) -> Any:
        special = self._special_fields(record)
        kind: type = type(record)
        fields = ((name, fixed) for name, fixed in _fixed_words(kind).items() if name not in special)
        rest = {name: self._clean(getattr(record, name), None, fixed) for name, fixed in fields}
        cleaned = replace(record, **special, **rest)
        return _readable(cleaned) if isinstance(cleaned, Plan) else cleaned

    def _special_fields(self, record: object) -> dict[str, Any]:
        """Return the fields that need other treatment. This is the only way for a field to opt out."""
        match record:
            case Session():
                return {"path": record.path}
            case Code(language="python"):
                return {"text": self.redactor.text(record.text, syntax="python")}
            case InputFile(stored=str(stored)):
                return {"stored": self.member(stored)}
            case Finding() if record.kind in OP_KINDS:
                return {"kind": record.kind}
            case Evidence():
                return {"variables": {}, "hosts": tuple(map(self._host_name, record.hosts))}
            case Stack() | ProcessState() | WorkerStarted():
                return {"host": self._host_name(record.host)}
            case HookRan():
                return {"log": self.member(record.log)}
            case Trial():
                stats = self.clean(stats_of(record))
                return {"stored_stats": stats, "heartbeats": self._for_charts(record.heartbeats)}
            case Plan() if self.redactor.active:
                # A pattern gives away what it hides.
                kept = STORED_KEYS - {"redact"}
                settings = {key: self.clean(value) for key, value in record.settings.items() if key in kept}
                return {"redact": (), "command": self.redactor.command(record.command), "settings": settings}
            case Arm(command=tuple(command)):
                return {"command": self.redactor.command(command)}
            case Search(kind=kind) if kind in SEARCHES:
                return {"kind": kind}
            case TrialStarted():
                command = self.redactor.command(record.command)
                return {"command": command, "host": self._host_name(record.host)}
            case Frame(source=str(source)):
                return {"source": self.redactor.text(source, syntax="python")}
            case Environment() if self.redactor.active:
                host = record.host.items()
                return {"host": {self.clean(key): self._host_fact(key, value) for key, value in host}}
        return {}

    def _host_name(self, name: str | None) -> str | None:
        return self._host_fact("name", name) if self.redactor.active else name

    def _host_fact(self, key: str, value: str | None) -> str | None:
        if not value or key not in DESCRIPTIONS:
            return self.clean(value)
        if (replacement := stand_in(key, value)) != value:
            self.redactor.counts[DESCRIPTIONS[key], replacement] += 1
        return replacement

    def _for_charts(self, heartbeats: Heartbeats) -> Heartbeats:
        """The numbers and the phase. All else that a report tells of them is in the trial's figures."""
        marks = (replace(each, fields={}, rank=None) for each in heartbeats.events if each.kind in PHASES)
        return Heartbeats(tuple(map(self._series, heartbeats.series)), tuple(marks), heartbeats.stream)

    def _series(self, series: Series) -> Series:
        return replace(
            series,
            case=self.clean(series.case),
            rank=self.clean(series.rank),
            digests=self.clean(series.digests[:_DIGESTS_KEPT]),
            mismatch=self.clean(series.mismatch),
            other_hashes={},
            columns=replace(series.columns, texts={}),
        )


@cache
def _fixed_words(kind: type) -> dict[str, frozenset[str]]:
    """Return, for each field, the words that stay. Those of a Literal type are triage's own."""
    hints = get_type_hints(kind)
    return {field.name: CONTRACT_WORDS | _literals(hints[field.name]) for field in dataclasses.fields(kind)}


def _literals(hint: object) -> set[str]:
    if get_origin(hint) is Literal:
        return set(get_args(hint))
    return {word for inner in get_args(hint) for word in _literals(inner)}


def _shortened(part: str) -> str:
    return part.encode()[: _LONGEST_NAME_PART - 8].decode(errors="ignore")


def _readable(plan: Plan) -> Plan:
    """A pattern that redaction broke would keep the bundle from opening. The stored figures do without it."""
    try:
        parse_overrides(plan.map, plan.pattern)
    except UserError:
        return replace(plan, map=(), pattern=None)
    return plan
