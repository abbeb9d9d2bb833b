"""One stream's bytes, cut anywhere, into iterations and other objects."""

from collections import defaultdict
from typing import NamedTuple

from triage.heartbeats.admission import MOST_WAITING, Admission
from triage.heartbeats.overrides import Overrides
from triage.heartbeats.parse.counters import bars_in
from triage.heartbeats.parse.json_scan import LONGEST_LINE
from triage.heartbeats.parse.line import JsonObject, LineParser
from triage.heartbeats.parse.plain_text import LONGEST_PLAIN_LINE
from triage.heartbeats.rows import Confidence, Rows, SeriesKey
from triage.heartbeats.vectorized.parser import BulkParser
from triage.heartbeats.vectorized.sampler import Focus

_FEWEST_BULK_BYTES = 4096


class Batch(NamedTuple):
    """What some bytes completed. Series come in the order of their first rows."""

    rows: dict[SeriesKey, Rows]
    found: list[JsonObject]


class StreamParser:
    def __init__(self, overrides: Overrides) -> None:
        self.lines = LineParser(overrides)
        self._bulk = BulkParser(self.lines, overrides)
        self._admission = Admission()
        self._fed = 0
        self._unfinished = b""
        self._is_skipping = False

    def feed(self, data: bytes, focus: Focus) -> Batch:
        # A carriage return ends a line too. Swapping it byte for byte keeps every offset true.
        data = self._unfinished + data.replace(b"\r", b"\n")
        offset = self._fed - len(self._unfinished)
        self._fed = offset + len(data)
        start = data.find(b"\n") + 1 if self._is_skipping else 0
        if self._is_skipping and start == 0:
            return Batch({}, [])
        end = data.rfind(b"\n") + 1
        # tqdm ends a drawing only as it starts the next. Read twice, it is only a repeat.
        is_drawn = self.lines.infers and _is_whole_bar(data[end:])
        batch = self._parse(data[start:] + b"\n" if is_drawn else data[start:end], offset + start, focus)
        self._unfinished = data[end:]
        self._is_skipping = len(self._unfinished) > LONGEST_LINE
        if self._is_skipping:
            self.lines.skip_long_line(self._unfinished)
            self._unfinished = b""
        return batch

    def finish(self) -> Batch:
        last_line, self._unfinished = self._unfinished, b""
        batch = self._parse(last_line + b"\n", self._fed - len(last_line), Focus())
        self.lines.finish()
        return batch

    def _parse(self, data: bytes, offset: int, focus: Focus) -> Batch:
        parts: dict[SeriesKey, list[Rows]] = defaultdict(list)
        if len(data) >= _FEWEST_BULK_BYTES:
            self._bulk.parse(data, offset, parts, focus)
        else:
            for line in data.split(b"\n"):
                if line:
                    self.lines.parse(line, offset)
                offset += len(line) + 1
        singly, found, self.lines.found = self.lines.iterations, self.lines.found, []
        rows = []
        for key in {**parts, **singly}:
            if admitted := self._admission.admit(key, parts[key], *singly[key]):
                rows.append((key, admitted))
        singly.clear()
        if len(self._admission.waiting) > MOST_WAITING:
            self._forget_what_never_rose()
        rows.sort(key=lambda item: (item[1].offset[0], item[0].kind[:2]))
        return Batch(dict(rows), found)

    def _forget_what_never_rose(self) -> None:
        self._admission.waiting.clear()
        risen = {key.kind._replace(end=None) for key in self._admission.admitted}
        self.lines.forget(
            [kind for kind in self.lines.readings if kind.confidence < Confidence.STEP and kind not in risen]
        )
        # Their examples must pass the general path again, to be noted.
        self._bulk.forget_templates()


def _is_whole_bar(text: bytes) -> bool:
    if not text.removesuffix(b"\x1b[A").rstrip().endswith(b"]") or len(text) > LONGEST_PLAIN_LINE:
        return False
    line = text.decode(errors="replace").removesuffix("\x1b[A").rstrip()
    bars = bars_in(line)
    return len(bars) == 1 and bars[0].span[1] == len(line) and "{" not in line
