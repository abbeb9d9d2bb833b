"""Feeds damaged input to the heartbeat, stack, plan and bare-log readers for a set time.

    python benchmarks/fuzz.py [--seconds 60] [--seed 0] [PARSER...]

A parser may refuse its input with a UserError. Any other exception, or a warning, is a failure, and so is a
heartbeat stream that reads differently in other pieces. A failing input is saved, and the exit status is 1.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from triage.analysis.answer.summary import summarise
from triage.heartbeats.overrides import Overrides, parse_overrides
from triage.heartbeats.reader import HeartbeatReader
from triage.logs.reader import BareLogReader
from triage.logs.split_runs import split_runs
from triage.model.heartbeats import Heartbeats
from triage.model.stacks import parse_dumps
from triage.planning.settings import parse_plan_file
from triage.report.summary_json import summary_text
from triage.text.errors import UserError
from triage.text.source import BytesSource

HEARTBEATS = [
    '{"ev": "iter", "i": 100, "ms": 12.25, "digest": "9f3a61c0", "t": 1798174719.125}',
    '{"ev":"iter","i":100,"ms":1.5e-3,"digest":"9f3a","MISMATCH":"77aa","rank":1,"case":"16x16"}',
    '[rank0]: \x1b[32mINFO\x1b[0m {"step": "100", "data": {"latency_us": "125", "sha256": "9f3a"}} (a.cpp:1)',
    '{"trial": 100, "elapsed": 100.5, "timestamp": "2026-12-25T04:58:41.388Z"}',
    '{"width": 512, "latency_ms": 12.5}',
    "{'step': 100, 'dt': 0.0125, 'ok': True, 'loss': nan}",
    "[1,0]<stdout>:Iteration 100/900: 12.5 ms hash=9f3a61c0",
    "rank=1 step=100 case=a time=0.25 | 125 µs",
    '{"ev": "open", "t": 1798174719.0}',
    '{"ev": "done"}',
    '{"ev": "result", "table": "pairs", "ok": false}',
    json.dumps({"stats": {"pairs": [190, 2.5], "gpu": "H100"}}, indent=2),
    "2026-12-25 04:58:41.388 | info | Metal | tick (x.cpp:1)",
]
DUMP = """Timeout (0:01:00)!
Thread 0x00007f3a5e7fc700 [worker] (most recent call first):
  File "/usr/lib/python3.12/threading.py", line 355 in wait
  File "caf\\xe9 \\u65e5\\U0001f600.py", line ??? in <module>
  ...

Fatal Python error: Segmentation fault

Current thread 0x00007f3a60a1b740 (most recent call first):
  Garbage-collecting
  File "repro.py", line 97 in main
...
Extension modules: numpy._core (total: 1)
Stack (most recent call first):
  <no Python frame>
"""
LAST_WORDS = [
    'Traceback (most recent call last):\n  File "a.py", line 1, in f\nRuntimeError: x\ninfo:\nno good',
    "Traceback (most recent call last):\nKeyboardInterrupt",
    "  what():  TIMEOUT: device timeout\n[vm:1] Signal: Aborted (6)",
    '{"ev": "closed", "t": 1798174799.0}',
    DUMP.partition("Fatal")[0],
    DUMP,
]
PLAN = """command = ["python", "repro.py", "--dispatch", "{dispatch}"]
args = "--iters 5"
trials = 10
stall = 2.5
grace = 0
hold = true
device = 0
reset = 'tt-smi -r 0'
collect = ["*.log"]
vary-env = ["WATCHER=1,unset"]
arms = [{name = "eth", needs = ["ttnn"], values = {dispatch = "eth"}, env = {A = 1}}]

[vary]
dispatch = ["eth", "worker"]
"""
OVERRIDES = [
    *[Overrides()] * 4,
    parse_overrides(["ms=elapsed:total-s", "case=width"], None),
    parse_overrides(["i=step", "digest=time"], None),
    parse_overrides([], r"(?P<i>\d+)\W+(?P<us>\S+)(?: (?P<digest>\w*))?"),
]
ODD_VALUES = [
    *(b'-1 0 1e999 -0.0 nan inf NaN -Infinity null true "" [] {} [[1]] [{}] {a=1} 1979-05-27 0x1F'.split()),
    *(rb'"\ud800" "\u0000" "\"" "a,,b" "=" "1,234"'.split()),
    b"9" * 19,
    b"9" * 5000,
    b"0x" + b"f" * 5000,
    b"[" * 2000,
]
SPLINTERS = [
    *(bytes([byte]) for byte in b"{}[]\"',:=\\\n\r\0\x1b\x9b\xff .-e0"),
    "\ufeff".encode(),
    "²".encode(),
]

_VALUE = re.compile(rb'"[^"\n]*"|\[[^\[\]\n]*\]|\{[^{}\n]*\}|[\w.]+')
_DIGITS = b"0123456789"


@dataclass(frozen=True)
class Target:
    make: Callable[[random.Random], bytes]
    check: Callable[[bytes, random.Random], None]


def damaged(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.choice([1, 1, 2, 5])):
        start = rng.randrange(len(data) + 1)
        end = start + rng.choice([0, 1, 1, 8])
        patch = rng.choice([b"", rng.choice(SPLINTERS), data[rng.randrange(start + 1) : end][:200]])
        if rng.random() < 0.5 and (value := _VALUE.search(data, start)):
            (start, end), patch = value.span(), rng.choice(ODD_VALUES)
        data = data[:start] + patch + data[end:]
    return data


def heartbeat_stream(rng: random.Random) -> bytes:
    """Many lines alike, so that the fast path takes part, and damaged ones among their own kind too."""
    kinds = [line.encode() for line in rng.sample(HEARTBEATS, rng.randint(1, 4))]
    kinds = [damaged(line, rng)[:500] if rng.random() < 0.4 else line for line in kinds]
    lines = [_with_other_digits(line, rng) for line in rng.choices(kinds, k=rng.choice([10, 400]))]
    return b"\n".join(damaged(line, rng) if rng.random() < 0.05 else line for line in lines)


def _with_other_digits(line: bytes, rng: random.Random) -> bytes:
    old, new = rng.choices(_DIGITS, k=2)
    return line.replace(bytes([old]), bytes([new]), rng.randrange(4))


def check_heartbeats(data: bytes, rng: random.Random) -> None:
    overrides = rng.choice(OVERRIDES)
    whole = _read({"stdout": data}, overrides, len(data))
    if _contents(whole) != _contents(_read({"stdout": data}, overrides, rng.randrange(50, 3000))):
        raise AssertionError(f"the size of a read changed the result, with {overrides}")
    runs = split_runs(whole, [rng.randrange(len(data) + 1)])
    if sum(run.heartbeats.iterations for run in runs) != whole.iterations:
        raise AssertionError("splitting into runs changed the number of iterations")
    streams = {"heartbeats.jsonl": data[rng.randrange(len(data) + 1) :], "stdout": data, "stderr": data[:999]}
    _read(streams, overrides, 5000)


def _read(streams: dict[str, bytes], overrides: Overrides, piece: int) -> Heartbeats:
    reader = HeartbeatReader({name: BytesSource(data) for name, data in streams.items()}, overrides)
    while reader.poll(piece):
        reader.snapshot()
    reader.finish()
    return reader.snapshot()


def _contents(heartbeats: Heartbeats) -> str:
    """As text, so that NaN equals NaN."""
    series = [
        (each.case, each.rank, each.advances, each.digests, each.mismatch, sorted(each.other_hashes.items()))
        for each in heartbeats.series
    ]
    columns = [
        [column.tolist() for column in (each.columns.i, each.columns.ms, each.columns.t, each.columns.offset)]
        for each in heartbeats.series
    ]
    return repr((series, columns, heartbeats.events, heartbeats.malformed))


def check_dumps(data: bytes, _: random.Random) -> None:
    for stack in parse_dumps(data.decode(errors="replace")):
        if stack.place and not stack.place.location:
            raise AssertionError("a frame has no location")


def check_plan(data: bytes, _: random.Random) -> None:
    with contextlib.suppress(UserError):
        parse_plan_file(data, "plan.toml")


def bare_log(rng: random.Random) -> bytes:
    pieces = [piece.encode() for piece in rng.choices([*HEARTBEATS, *LAST_WORDS], k=rng.randrange(12))]
    return b"\n".join(damaged(piece, rng) if rng.random() < 0.3 else piece for piece in pieces)


def check_log(data: bytes, rng: random.Random) -> None:
    """The log is followed while it grows or is written afresh."""
    cut = rng.randrange(len(data) + 1)
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(UserError):
        path = Path(folder, "run.log")
        path.write_bytes(data[:cut])
        with contextlib.closing(BareLogReader(path, (), None, rng.choice([1e-9, 60]), follow=True)) as reader:
            summary_text(summarise(reader.poll()))
            path.write_bytes(rng.choice([data, data[cut:]]))
            summary_text(summarise(reader.poll()))
        with contextlib.closing(BareLogReader(path, (), None, 60, follow=False)) as reader:
            summary_text(summarise(reader.read_all()))


TARGETS = {
    "heartbeats": Target(heartbeat_stream, check_heartbeats),
    "stacks": Target(lambda rng: damaged(damaged(DUMP.encode() * 2, rng), rng), check_dumps),
    "plan": Target(lambda rng: damaged(PLAN.encode(), rng), check_plan),
    "logs": Target(bare_log, check_log),
}


def fuzz(name: str, seconds: float, seed: int) -> bool:
    target, deadline = TARGETS[name], time.monotonic() + seconds
    for case in count():
        if time.monotonic() > deadline:
            break
        rng = random.Random(f"{seed}/{case}")
        data = target.make(rng)
        try:
            target.check(data, rng)
        except Exception:
            traceback.print_exc()
            with tempfile.NamedTemporaryFile(prefix=f"fuzz-{name}-", delete=False) as file:
                file.write(data)
            print(f"{name}: input {case} of seed {seed} failed; it is saved as {file.name}")
            return False
    print(f"{name}: {case} inputs, no failure")
    return True


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parsers", nargs="*", metavar="PARSER", help=f"of {', '.join(TARGETS)} (default all)")
    parser.add_argument("--seconds", type=float, default=60, help="for all parsers together")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    names = options.parsers or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"no parser is named {unknown.pop()}")
    warnings.simplefilter("error")
    passed = [fuzz(name, options.seconds / len(names), options.seed) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
