"""The files of one process's op log. The writer and the reader share this module.

NAME.jsonl    all text: the process, its sites, tensor types, threads, streams, graphs and notes
NAME.ops      a table of ops
NAME.tensors  a table of their inputs and outputs
NAME.marks    what the card writes: how far each stream has come, and the latest hashes
NAME.sums     with hashes, a table of their sums over each block of ops, of which none is dropped
PROBE/NAME.*  a probe's own records and files

A table keeps its first `head` records, and after them a ring of the latest.
"""

from struct import Struct

FORMAT = 1
TEXT, OPS, TENSORS, MARKS, SUMS, SKETCHES = ".jsonl", ".ops", ".tensors", ".marks", ".sums", ".sketches"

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

SUM, OPS_A_SUM, MOST_SUMS = Struct("<Q"), 4096, 1 << 20

# A value of `--ops values` has a record for each of its forms, which count from 0. Its sources are the first
# records of earlier values, or -1. Its output is -1 if it was an input that no op was seen to write.
SKETCH_FIELDS = {"number": "Q", "count": "Q", "site": "I", "output": "h", "form": "H", "eps": "f"}
BUCKETS, SKETCH_SOURCES, MOST_SKETCHES = 127, 4, 1 << 19
SKETCH_HEAD = Struct("<" + "".join(SKETCH_FIELDS.values()) + f"{SKETCH_SOURCES}i")
# After the buckets come the sum, the sum of squares, and above 0 for a nan. That is -1 until they are there.
SKETCH = Struct(f"{SKETCH_HEAD.format}{BUCKETS + 3}f")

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
    # An input that was seen to be as its source wrote it, or seen not to be.
    UNCHANGED = 32
    CHANGED = 64


def slot_of(index: int, head: int, ring: int) -> int:
    return index if index < head else head + (index - head) % ring
