"""Seconds from the verdict on a hang of 64 processes until all its evidence is in the journal.

Each process is stuck at its own line, which is the worst case. --hold marks the moment of the verdict.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RANKS = 64
TRIAGE = [sys.executable, "-m", "triage"]
REPRO = f"""
import os, sys, time
if "--torch" in sys.argv:
    import torch
for rank in range(1, {RANKS}):
    if os.fork() == 0:
        exec("\\n" * rank + "time.sleep(600)")
print('{{"ev": "iter", "i": 0}}')
time.sleep(600)
"""


def records(folder: Path, kind: str) -> list[dict]:
    lines = [
        line for path in folder.glob("sessions/*/journal.jsonl") for line in path.read_text().split("\n")[:-1]
    ]
    return [record for record in map(json.loads, lines) if record["ev"] == kind]


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "repro.py").write_text(REPRO)
        options = [
            "--headless",
            "--hold",
            "--vendor",
            "none",
            "--stall",
            "2",
            "--startup",
            "120",
            "--grace",
            "5",
        ]
        words = [*TRIAGE, "run", *options, "--", sys.executable, "repro.py", *sys.argv[1:]]
        with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None and not records(folder, "wait-began"):
                time.sleep(0.1)
            subprocess.run([*TRIAGE, "release"], cwd=folder, check=True, capture_output=True)
        released, last = records(folder, "requested")[-1], records(folder, "evidence-taken")[-1]
    stacks = last["evidence"]["stacks"]
    native = sum(any(thread["native_frames"] for thread in stack["threads"]) for stack in stacks)
    print(f"{last['t'] - released['t']:.1f} s for {len(stacks)} stacks, {native} with native frames")
    print(*last["evidence"]["gaps"], sep="\n")


if __name__ == "__main__":
    main()
