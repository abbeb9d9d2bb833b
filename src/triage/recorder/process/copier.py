"""A program that drains a trial's pipes into its logs. Its arguments are descriptors: pipe, log, pipe, log.

`> /dev/stdout` in a shell would empty a log that the child held itself, and does nothing to a pipe. This
process lives until the last writer has gone, whatever becomes of the recorder. It exits with the number of
the error that refused a write, if one did.
"""

# `signal` wraps this in enums, which would double the time to start.
import _signal  # type: ignore[import-not-found]
import os
import select
import sys

PIPE_BYTES = 1 << 20
# After a small read it pauses, so that a line costs the child no wake-up and this process no CPU.
_SMALL_READ, _PAUSE_MS = 16 << 10, 100


def copy(logs: dict[int, int]) -> int:
    """Copy until every pipe is closed. What cannot be written is dropped, so that the child never blocks."""
    readable, closed, refusal = select.poll(), select.poll(), 0
    for pipe in logs:
        readable.register(pipe, select.POLLIN)
        closed.register(pipe, 0)
    while logs:
        largest = 0
        for pipe, _ in readable.poll():
            data = os.read(pipe, PIPE_BYTES)
            largest = max(largest, len(data))
            if not data:
                readable.unregister(pipe)
                closed.unregister(pipe)
                del logs[pipe]
            try:
                while data:
                    data = data[os.write(logs[pipe], data) :]
            except OSError as error:
                refusal = error.errno or 1
        if logs and largest < _SMALL_READ:
            closed.poll(_PAUSE_MS)
    return refusal


if __name__ == "__main__":
    # Slurm sends SIGTERM to every process of a job, and the child's last words come after it.
    for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP):
        _signal.signal(number, _signal.SIG_IGN)
    descriptors = list(map(int, sys.argv[1:]))
    os._exit(copy(dict(zip(descriptors[::2], descriptors[1::2], strict=True))))
