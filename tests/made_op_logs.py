"""Op logs written with the agent's own writer. The marks of a card are simulated."""

import struct
import sys
from pathlib import Path

from triage import agent
from triage.model.journal import Found
from triage.model.op_findings import FIRST_NAN, comparison_finding, in_flight_finding, op_finding
from triage.ops.log.reader import read_log

AGENT = str(Path(agent.__file__).parent)
sys.path.append(AGENT)
from _triage_agent.oplog import layout, places, writer  # noqa: E402

sys.path.remove(AGENT)


class MadeLog:
    def __init__(self, folder, file="/job/train.py", hashes=False, **sizes):
        self.folder, self.file = folder, file
        self.log = writer.Log(str(folder), hashes, **sizes)
        self._queued, self._marks = {}, bytearray(layout.MARKS_BYTES)
        self._latest = writer.NO_SOURCE

    def stream(self, name, slot=None):
        stream = self.log.add_stream(name, slot or len(self._queued))
        self._queued[stream] = [slot or len(self._queued), 0]
        return stream

    def enter(self, op, line, flags=0, graph=0, shape=(256, 256)):
        """It reads the latest output."""
        self._type = self.log.tensor_type(shape, "float32", "cpu")
        site = self.log.site(op, flags, places.OpPlace(self.file, line))
        return self.log.enter(site, [(0, self._latest, self._type, 0)], graph=graph)

    def op(self, op, line, stream=0, state=layout.OpState.RETURNED, bits=None, **more):
        call, queue = self.enter(op, line, **more), self._queued.get(stream, [0, 0])
        queue[1] = (queue[1] + 1) % 2**32
        output = (bits or 0, writer.NO_SOURCE, self._type, 0 if bits is None else layout.TensorState.KNOWN)
        self._latest = self.log.leave(call, [output], state, stream, queue[1])

    def count_from(self, stream, count):
        self._queued[stream][1] = count

    def card_has_finished(self, stream, count):
        struct.pack_into("<I", self._marks, 4 * self._queued[stream][0], count)
        (self.folder / (self.log.name + layout.MARKS)).write_bytes(self._marks)

    def read(self):
        return read_log(self.folder, self.log.name)


def compared(comparison, t=0.0):
    return Found(t, comparison.scope, (comparison_finding(comparison),), comparison.right)


def stopped_in(process, trial, t=0.0, nan=None):
    nans = [op_finding(FIRST_NAN, nan)] if nan else []
    return Found(t, "ops", (in_flight_finding(process), *nans), trial)
