"""The files of one process's op log. The writer and the reader share this module.

NAME.jsonl    all text: the process, its sites, tensor types, threads, streams, graphs and notes
NAME.ops      a table of ops
NAME.tensors  a table of their inputs and outputs
NAME.marks    what the card writes: how far each stream has come, and the latest hashes
PROBE/NAME.*  a probe's own records and files

A table keeps its first `head` records, and after them a ring of the latest.
"""

from struct import Struct

FORMAT = 1
TEXT, OPS, TENSORS, MARKS = ".jsonl", ".ops", ".tensors", ".marks"

MAGIC = b"triage\0\1"
# The magic, head, ring, the records ever added, and the ops that have finished on the host.
HEADER = Struct("<8sQQQQ")
COUNT_WORD, FINISHED_WORD = 3, 4

ENTRY_FIELDS = {
    "number": "Q",
    "first_input": "Q",
    "inputs": "H",
    "site": "I",
    "thread": "H",
    "arguments": "I",
    "seed": "I",
    "graph": "I",
}
# Written when the op returns. The state comes last, so that it never stands for half a record.
RETURN_FIELDS = {"first_output": "Q", "outputs": "H", "stream": "H", "mark": "I", "state": "B"}
OP_FIELDS = {**ENTRY_FIELDS, **RETURN_FIELDS}
TENSOR_FIELDS = {"hash": "Q", "source": "q", "type": "I", "state": "B"}
OP, RETURN, TENSOR = (
    Struct("<" + "".join(fields.values())) for fields in (OP_FIELDS, RETURN_FIELDS, TENSOR_FIELDS)
)

# The marks file begins with one 32-bit count for each stream. Those of captured graphs come after the others.
LIVE_STREAMS, STREAMS = 1024, 16384
# Then comes a ring of hashes, each with a tag: (the tensor's index + 1) << 8 | its state.
LATE_HASH = Struct("<QQ")
LATE_HASHES_AT, LATE_HASHES = 4 * STREAMS, 8192
MARKS_BYTES = LATE_HASHES_AT + LATE_HASHES * LATE_HASH.size


class OpState:
    ENTERED = 0
    RETURNED = 1
    RAISED = 2
    # It returned, but was recorded into a graph and did not run.
    CAPTURED = 3


class OpFlag:
    RANDOM = 1
    # Its outputs are left unset, as by `empty`.
    UNSET = 2
    # It does not read its destination, as `copy_` does not.
    OVERWRITES = 4
    # It stands for work that cannot be seen into, such as a compiled region.
    OPAQUE = 8
    HOST_READ = 16
    COLLECTIVE = 32
    SYNC = 64
    REPLAY = 128


class TensorState:
    KNOWN = 1
    NAN = 2
    INF = 4
    # Its bits mean nothing, and are not hashed.
    UNSET = 8
    # An output that overwrites all of its source, which is then gone.
    REPLACES = 16


def slot_of(index: int, head: int, ring: int) -> int:
    return index if index < head else head + (index - head) % ring
