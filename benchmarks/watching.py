"""What watching costs, and how promptly a stall is flagged.

    python benchmarks/watching.py [--rounds 15]

The exit status is 1 when a target is missed.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from recording import FIXTURES, journal, recorder, start, summary_of, until, verdict

STALL_SECONDS = 1.0
STEADY = """
import json, time
began = time.monotonic()
for i in range(80 * 24):
    time.sleep(max(began + i / 80 - time.monotonic(), 0))
    print(json.dumps({"ev": "iter", "i": i, "ms": 12.5, "t": time.time()}), flush=True)
"""
BUSY = """
import hashlib, json, time
data = bytes(4 << 20)
for i in range(400):
    began = time.perf_counter()
    hashlib.sha256(data).digest()
    sum(range(100_000))
    print(json.dumps({"ev": "iter", "i": i, "ms": (time.perf_counter() - began) * 1e3}), flush=True)
"""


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


def recorder_cost(folder: Path, _rounds: int) -> bool:
    viewer = start(folder, "run", "--", sys.executable, "-c", STEADY)
    process = recorder(folder)
    until(lambda: journal(folder, "child-started"))
    time.sleep(2)
    cpu, began = sum(process.cpu_times()[:2]), time.monotonic()
    time.sleep(20)
    percent = 100 * (sum(process.cpu_times()[:2]) - cpu) / (time.monotonic() - began)
    megabytes = process.memory_info().rss / 1e6
    summary_of(viewer)
    text = f"recorder at 80 heartbeats a second: {megabytes:.1f} MB resident, {percent:.2f}% of a core"
    return verdict(text, megabytes < 40 and percent < 2)


def overhead(folder: Path, rounds: int) -> bool:
    def bare() -> float:
        with (folder / "bare").open("w") as output:
            subprocess.run([sys.executable, "-c", BUSY], stdout=output, check=True)
        return statistics.median(
            json.loads(line)["ms"] for line in (folder / "bare").read_text().splitlines()
        )

    def watched() -> float:
        summary = summary_of(start(folder, "run", "--", sys.executable, "-c", BUSY))
        return float(summary["trials"][0]["latency_ms"]["p50"])

    ratios = []
    for number in range(rounds):
        medians = {run: run() for run in ((bare, watched), (watched, bare))[number % 2]}
        ratios.append(medians[watched] / medians[bare])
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
