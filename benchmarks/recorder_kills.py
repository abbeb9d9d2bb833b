"""Kills one session's recorder at seeded moments, and resumes it each time.

    python benchmarks/recorder_kills.py [--kills 50] [--seed 1] [--jobs 4]

A hook notes each trial outside the session. Every one of them must be found there, with its right verdict or,
once a kill and worker at most, as interrupted.
A finished trial must keep its verdict and heartbeats ever after.
"""

from __future__ import annotations

import argparse
import random
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from recording import FIXTURES, TRIAGE, journal, processes_of, recorder, start, summary_of, verdict

FAULTS = ("healthy", "healthy", "exception", "changed_bits", "segfault", "hang_in_loop")


def finished(summary: Any) -> dict[int, tuple[str, int]]:
    trials = (trial for trial in summary["trials"] if trial["verdict"] != "interrupted")
    return {trial["number"]: (trial["verdict"], trial["iterations"]) for trial in trials}


def survive(folder: Path, kills: int, seed: int, jobs: int) -> bool:
    draw, script = random.Random(seed), str(FIXTURES / "faulty.py")
    faults = draw.choices(FAULTS, k=40 * kills)
    options = ("--stall", "0.3", "--grace", "0", "--vendor", "none", "--trials", str(len(faults)))
    hooks = ("--reset", "true", "--before", "echo {trial} >> begun", "--jobs", str(jobs))
    viewer = start(folder, "run", *options, *hooks, "--", sys.executable, script, ",".join(faults), "{trial}")
    known: dict[int, tuple[str, int]] = {}
    lost = 0
    for number in range(1, kills + 1):
        process = recorder(folder, number)
        time.sleep(draw.uniform(0, 2))
        ended = {each["trial"] for each in journal(folder, "trial-ended") if each["verdict"] != "interrupted"}
        process.kill()
        summary = summary_of(viewer)
        now = finished(summary)
        lost += sum(now.get(trial) != outcome for trial, outcome in known.items())
        lost += len(ended - now.keys())
        known = now
        viewer = start(folder, "resume" if number < kills else "report", summary["session"])
    summary = summary_of(viewer)
    subprocess.run([*TRIAGE, "stop", summary["session"]], capture_output=True, check=True)
    expected = runpy.run_path(script)["VERDICTS"]
    wrong = [number for number, (found, _) in known.items() if found != expected[faults[number - 1]][0]]
    begun = {int(index) + 1 for index in (folder / "begun").read_text().split()}
    lost += len(begun - {trial["number"] for trial in summary["trials"]})
    interrupted, left = len(summary["trials"]) - len(known), processes_of(folder)
    return all(
        [
            verdict(f"{kills} kills lost {lost} of {len(known)} finished trials", not lost),
            verdict(
                f"{len(wrong)} wrong verdicts; {interrupted} interrupted",
                not wrong and interrupted <= kills * jobs,
            ),
            verdict(f"{len(left)} processes left", not left),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if survive(Path(folder), arguments.kills, arguments.seed, arguments.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
