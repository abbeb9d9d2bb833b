"""How long it takes to compare two op logs of a million ops, and in how much memory.

    python benchmarks/op_comparison.py [--ops 1000000]

The logs are made up, but the agent's own writer writes them. Each comparison runs in a process of its own,
and its figures include starting Python and reading both logs. The exit status is 1 when a target is missed.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from triage import agent

sys.path.insert(0, str(Path(agent.__file__).parent))
from _triage_agent.oplog.layout import OpFlag, TensorState
from _triage_agent.oplog.places import OpPlace
from _triage_agent.oplog.writer import Log

MOST_SECONDS, MOST_MB = 5, 500
OPS_A_STEP = 1000
COMPARE = """
import sys
from pathlib import Path
from triage.model.ops import OpComparison
from triage.ops.checks.difference.compare import compare_logs
found = compare_logs(OpComparison("trials", 1, 2), *map(Path, sys.argv[1:]))
print(found.difference.op.number if found.difference else None)
"""


@dataclass(frozen=True)
class Run:
    # From this op on, all bits are other than in the first run.
    differs_from: int | None = None
    # Whether each step also logs a value, which the first run does not.
    has_extra_ops: bool = False
    # Every tenth op draws other numbers, which nothing reads.
    has_unused_draws: bool = False
    has_a_thread_a_step: bool = False


def write_log(folder: Path, count: int, run: Run) -> None:
    log = Log(str(folder), hashes=True, head=2 * count)
    kind = log.tensor_type((16, 1024), "float32", "cuda:0")
    sites = [
        log.site("mm", 0, OpPlace("train.py", line, f"layer.{line // 10}")) for line in range(OPS_A_STEP)
    ]
    draw, extra = log.site("uniform_", OpFlag.RANDOM | OpFlag.OVERWRITES), log.site("sum")
    latest = [-1, -1]
    for number in range(1, count + 1):
        if number % OPS_A_STEP == 0 and run.has_a_thread_a_step:
            log._add_thread()
        inputs = [(0, source, kind, TensorState.KNOWN * (source < 0)) for source in latest]
        if run.has_extra_ops and number % OPS_A_STEP == 500:
            log.leave(log.enter(extra, inputs[:1]), [(number, -1, kind, TensorState.KNOWN)])
        is_draw = number % 10 == 5
        differs = run.has_unused_draws if is_draw else run.differs_from and number >= run.differs_from
        output = ((number * 0x9E3779B97F4A7C15 + bool(differs)) % 2**64, -1, kind, TensorState.KNOWN)
        if is_draw:
            log.leave(log.enter(draw), [output])
        else:
            latest = [latest[1], log.leave(log.enter(sites[number % OPS_A_STEP], inputs), [output])]


def measure(left: Path, right: Path) -> tuple[str, float, float]:
    """The number of the op that was named, CPU seconds, and peak megabytes."""
    words = [sys.executable, "-c", COMPARE, left, right]
    env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=env) as child:
        named = child.stdout.read().strip()
        usage = os.wait4(child.pid, 0)[2]
    return named, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=1_000_000)
    count = parser.parse_args().ops
    late = count // 10 * 9 + 1
    cases = {
        "no difference": Run(),
        "an early difference": Run(differs_from=1001),
        "a late one, after unused draws": Run(differs_from=late, has_unused_draws=True),
        "a late one, with extra ops": Run(differs_from=late, has_extra_ops=True),
        "an early one, with extra ops": Run(differs_from=1001, has_extra_ops=True),
        "a late one, on many threads": Run(differs_from=late, has_a_thread_a_step=True),
    }
    is_met = True
    with tempfile.TemporaryDirectory() as scratch:
        first = Path(scratch, "first")
        write_log(first, count, Run())
        for name, run in cases.items():
            with tempfile.TemporaryDirectory() as second:
                write_log(Path(second), count, run)
                named, seconds, megabytes = measure(first, Path(second))
            is_good = named == str(run.differs_from) and seconds < MOST_SECONDS and megabytes < MOST_MB
            is_met &= is_good
            print(
                f"{name:32} op {named:8} {seconds:4.1f} s {megabytes:4.0f} MB  {'' if is_good else 'MISSED'}"
            )
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
