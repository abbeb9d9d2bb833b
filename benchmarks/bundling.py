"""`triage bundle` beside `zip -6`, on one recorded session of a million heartbeats.

    python benchmarks/bundling.py [--lines 1000000] [--rounds 3]

Each figure is the CPU time, user and system, of a whole process: the median of some rounds in which the
programs take turns. The bundle must hold every heartbeat. The exit status is 1 when a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from heartbeat_files import write_heartbeats
from reading import TRIAGE, Cost

MOST_TIMES_ZIP = 3.0
MOST_MB = 300


def recorded_session(folder: Path, lines: int) -> Path:
    write_heartbeats(folder / "beats.jsonl", lines)
    command = [TRIAGE, "run", "--json", "--vendor", "none", "--sessions", folder, "--"]
    output = subprocess.check_output([*command, "cp", folder / "beats.jsonl", "{jsonl}"])
    return Path(json.loads(output)["session"])


def cost_of(command: list[str | Path]) -> Cost:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{command[0]} exited with {child.returncode}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def measure(folder: Path, lines: int, rounds: int) -> tuple[list[Cost], list[Cost]]:
    session = recorded_session(folder, lines)
    ours, theirs = [], []
    for round_number in range(rounds):
        ours.append(cost_of([TRIAGE, "bundle", session, "-o", folder / "bundle.zip"]))
        theirs.append(cost_of(["zip", "-6", "-r", folder / f"plain-{round_number}.zip", session]))
    with zipfile.ZipFile(folder / "bundle.zip") as bundle:
        kept = bundle.getinfo(f"{session.name}/trials/0001/heartbeats.jsonl").file_size
    if kept != (folder / "beats.jsonl").stat().st_size:
        sys.exit("The bundle was trimmed, so the two did not do the same work. Use fewer --lines.")
    return ours, theirs


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--lines", type=int, default=1_000_000, help="the targets are set for the default")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not shutil.which("zip"):
        sys.exit("zip is not on PATH. Install it to have something to measure against.")
    with tempfile.TemporaryDirectory(prefix="triage-bundling-") as folder:
        ours, theirs = measure(Path(folder), options.lines, options.rounds)
    bundling, zipping = (statistics.median(cost.cpu_seconds for cost in each) for each in (ours, theirs))
    peak = max(cost.peak_mb for cost in ours)
    print(f"triage bundle {bundling:.2f} s, zip -6 {zipping:.2f} s")
    print(f"ratio {bundling / zipping:.2f} (target: at most {MOST_TIMES_ZIP:g})")
    print(f"peak memory {peak:.0f} MB (target: under {MOST_MB})")
    return 0 if bundling / zipping <= MOST_TIMES_ZIP and peak < MOST_MB else 1


if __name__ == "__main__":
    sys.exit(main())
