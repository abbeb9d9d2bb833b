"""`triage bundle` beside `zip -6`, on one recorded session of a million heartbeats.

    python benchmarks/bundling.py [--lines 1000000] [--rounds 3] [--baseline OTHER/bin/triage]

Then the same on a coloured 40 MB log that names the home folder on every line. With --baseline, another
version of triage bundles that session too.

Each figure is the CPU time, user and system, of a whole process: the median of some rounds in which the
programs take turns. The bundle must hold every heartbeat. The exit status is 1 when a target is missed.
"""

from __future__ import annotations

import argparse
import json
import os
import random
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
COLOURED_BYTES = 40_000_000


def recorded_session(folder: Path, lines: int) -> Path:
    write_heartbeats(folder / "beats.jsonl", lines)
    command = [TRIAGE, "run", "--json", "--vendor", "none", "--sessions", folder, "--"]
    output = subprocess.check_output([*command, "cp", folder / "beats.jsonl", "{jsonl}"])
    return Path(json.loads(output)["session"])


def coloured_session(folder: Path) -> Path:
    rng, home = random.Random(0), Path.home()
    with (folder / "coloured.log").open("w") as log:
        while log.tell() < COLOURED_BYTES:
            log.writelines(
                f"\x1b[32m2025-01-01 12:{at // 60 % 60:02d}:{at % 60:02d}\x1b[0m | \x1b[1mINFO\x1b[0m | "
                f"\x1b[36m{home}/code/model.py\x1b[0m:{rng.randrange(900)} - shard {rng.randrange(999)}\n"
                for at in range(1000)
            )
    command = [TRIAGE, "run", "--json", "--vendor", "none", "--sessions", folder, "--"]
    return Path(json.loads(subprocess.check_output([*command, "cat", folder / "coloured.log"]))["session"])


def report_coloured(folder: Path, rounds: int, baseline: str | None) -> None:
    session = coloured_session(folder)
    commands: dict[str, list[str | Path]] = {
        "triage bundle": [TRIAGE, "bundle", session, "-o", folder / "coloured.zip"],
        "zip -6": ["zip", "-6", "-r", "-", session],
    }
    if baseline:
        commands["baseline"] = [baseline, "bundle", session, "-o", folder / "baseline.zip"]
    costs = [[cost_of(command) for command in commands.values()] for _ in range(rounds)]
    with zipfile.ZipFile(folder / "coloured.zip") as bundle:
        kept = bundle.read(f"{session.name}/trials/0001/stdout")
    if bytes(Path.home()) + b"/work" in kept or len(kept) < COLOURED_BYTES / 2:
        sys.exit("The coloured log was not redacted, or was trimmed.")
    seconds = [statistics.median(cost.cpu_seconds for cost in each) for each in zip(*costs, strict=True)]
    for name, taken in zip(commands, seconds, strict=True):
        print(f"coloured log: {name} {taken:.2f} s, {taken / seconds[0]:.2f} times triage bundle")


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
    parser.add_argument("--baseline", metavar="TRIAGE", help="the command of another version")
    options = parser.parse_args()
    if not shutil.which("zip"):
        sys.exit("zip is not on PATH. Install it to have something to measure against.")
    with tempfile.TemporaryDirectory(prefix="triage-bundling-") as folder:
        ours, theirs = measure(Path(folder), options.lines, options.rounds)
        report_coloured(Path(folder), options.rounds, options.baseline)
    bundling, zipping = (statistics.median(cost.cpu_seconds for cost in each) for each in (ours, theirs))
    peak = max(cost.peak_mb for cost in ours)
    print(f"triage bundle {bundling:.2f} s, zip -6 {zipping:.2f} s")
    print(f"ratio {bundling / zipping:.2f} (target: at most {MOST_TIMES_ZIP:g})")
    print(f"peak memory {peak:.0f} MB (target: under {MOST_MB})")
    return 0 if bundling / zipping <= MOST_TIMES_ZIP and peak < MOST_MB else 1


if __name__ == "__main__":
    sys.exit(main())
