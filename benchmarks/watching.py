"""What watching costs, and how promptly a stall is flagged.

    python benchmarks/watching.py [--rounds 15]

The exit status is 1 when a target is missed.
"""

from __future__ import annotations

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from recording import FIXTURES, cpu_seconds, journal, recorder_and_workers, start, summary_of, until, verdict

STALL_SECONDS = 1.0
STEADY = """
import json, time
began = time.monotonic()
for i in range(80 * 24):
    time.sleep(max(began + i / 80 - time.monotonic(), 0))
    print(json.dumps({"ev": "iter", "i": i, "ms": 12.5, "t": time.time()}), flush=True)
"""
# Both repros use one core, since cores differ in speed. Their work is one native call, since a Python
# loop's speed differs by several per cent, either way, from one process to the next.
BUSY = """
import hashlib, itertools, json, os, socket, sys, time
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
data, counter, turns = bytes(4 << 20), itertools.count(), socket.socket(socket.AF_UNIX)
turns.connect(sys.argv[1])
while turns.recv(1):
    for i in itertools.islice(counter, 25):
        began = time.perf_counter()
        hashlib.sha256(data).digest()
        print(json.dumps({"ev": "iter", "i": i, "ms": (time.perf_counter() - began) * 1e3}), flush=True)
    turns.send(b".")
"""
TURNS = 40


def stall_delay(folder: Path, rounds: int) -> bool:
    """From the child's own clock at its last heartbeat, plus the allowance, to the journal's record."""
    limits = ("--stall", str(STALL_SECONDS), "--grace", "0", "--trials", str(rounds), "--vendor", "none")
    summary_of(
        start(folder, "run", *limits, "--", sys.executable, str(FIXTURES / "faulty.py"), "hang_in_loop")
    )
    outputs = sorted(folder.glob("*/trials/*/stdout"))
    lasts = [json.loads(output.read_text().splitlines()[-1])["t"] for output in outputs]
    flags = [record["t"] for record in journal(folder, "stall-flagged")]
    delays = [flag - last - STALL_SECONDS for flag, last in zip(flags, lasts, strict=True)]
    text = f"stall flagged {statistics.median(delays):.3f} s after its deadline, {max(delays):.3f} s at worst"
    return verdict(text, 0 <= min(delays) <= max(delays) < 0.5)


def witnesses_of(folder: Path) -> list[psutil.Process]:
    """Return the recorder, its worker, and the copier of the running trial's output."""
    recorder, worker = recorder_and_workers(folder)
    return [
        recorder,
        worker,
        *(child for child in worker.children() if "copier.py" in " ".join(child.cmdline())),
    ]


def recorder_cost(folder: Path, _rounds: int) -> bool:
    viewer = start(folder, "run", "--", sys.executable, "-c", STEADY)
    until(lambda: journal(folder, "child-started"))
    processes = witnesses_of(folder)
    time.sleep(2)
    cpu, began = cpu_seconds(processes), time.monotonic()
    time.sleep(20)
    percent = 100 * (cpu_seconds(processes) - cpu) / (time.monotonic() - began)
    megabytes = max(process.memory_info().rss for process in processes) / 1e6
    summary_of(viewer)
    text = f"at 80 heartbeats a second: {megabytes:.1f} MB at most, {percent:.2f}% of a core in all"
    return verdict(text, megabytes < 40 and percent < 2)


def take_turn(repro: socket.socket) -> None:
    repro.send(b".")
    repro.recv(1)


def turn_medians(output: Path) -> list[float]:
    ms = [json.loads(line)["ms"] for line in output.read_text().splitlines()]
    size = len(ms) // TURNS
    return [statistics.median(ms[first : first + size]) for first in range(0, len(ms), size)]


def watched_over_bare(folder: Path) -> float:
    """A machine's speed can wander by 15% between whole runs, so the two take turns of a few iterations."""
    folder.mkdir()
    command = (sys.executable, "-c", BUSY, str(folder / "turns"))
    with socket.socket(socket.AF_UNIX) as server, (folder / "bare").open("w") as output:
        server.bind(command[-1])
        server.listen()
        with subprocess.Popen(command, stdout=output), server.accept()[0] as bare:
            viewer = start(folder, "run", "--", *command)
            witnesses = (*witnesses_of(folder), psutil.Process(viewer.pid))
            with server.accept()[0] as watched:
                for _ in range(TURNS):
                    take_turn(watched)
                    # Or the bare repro would bear their load too.
                    for process in witnesses:
                        process.suspend()
                    take_turn(bare)
                    for process in witnesses:
                        process.resume()
    summary_of(viewer)
    pairs = zip(
        turn_medians(next(folder.glob("*/trials/*/stdout"))), turn_medians(folder / "bare"), strict=True
    )
    return statistics.median(slowed / alone for slowed, alone in pairs)


def overhead(folder: Path, rounds: int) -> bool:
    ratios = [watched_over_bare(folder / str(number)) for number in range(rounds)]
    ratio, (low, _, high) = statistics.median(ratios), statistics.quantiles(ratios)
    text = f"median iteration under triage: {ratio:.4f} of bare (quartiles {low:.4f} and {high:.4f})"
    return verdict(text, abs(ratio - 1) < 0.01)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=15)
    rounds, met = parser.parse_args().rounds, []
    for measure in (stall_delay, recorder_cost, overhead):
        with tempfile.TemporaryDirectory() as folder:
            met.append(measure(Path(folder), rounds))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
