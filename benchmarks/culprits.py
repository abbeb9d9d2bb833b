"""How often the culprit of a seeded hang is named, and what 64 ranks cost.

    python benchmarks/culprits.py [--hangs 100] [--seed 1] [--jobs 2] [--ranks 64]

Every hang is of real gloo ranks or DataLoader workers. To save time they are forked from one parent that has
imported torch, but for every twentieth, which torchrun starts.
"""

from __future__ import annotations

import argparse
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from recording import FIXTURES, TRIAGE, journal, start, summary_of, verdict

JOB = str(FIXTURES / "stuck_job.py")
WITH_CULPRIT = ("behind", "ahead", "other", "worker", "rank-worker")
WITHOUT_CULPRIT = ("alike", "split", "two-behind")
TORCHRUN = f"{sys.executable} -m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node"
TORCHRUN_EVERY = 20
OPTIONS = ("--grace", "0", "--startup", "120", "--vendor", "none")


def draw_hang(draw: random.Random) -> tuple[str, int, int, str]:
    kind = draw.choice(WITH_CULPRIT * 2 + WITHOUT_CULPRIT)
    # An odd number of ranks, split in two, may leave one alone; and of two, one behind is a culprit.
    processes = draw.choice({"split": (2, 4, 5, 6, 7, 8), "two-behind": range(3, 9)}.get(kind, range(2, 9)))
    return kind, processes, draw.randrange(processes), draw.choice(("all", "first"))


def command_of(number: int, hang: tuple[str, int, int, str]) -> str:
    uses_torchrun = number % TORCHRUN_EVERY == 0 and hang[0] != "worker"
    launcher = f"{TORCHRUN} {hang[1]}" if uses_torchrun else sys.executable
    return f"exec {launcher} {JOB} {' '.join(map(str, hang))} {number}\n"


def outcome(folder: Path, number: int, trial: Any) -> str:
    confession = folder / f"culprit-{number}"
    culprit = int(confession.read_text()) if confession.exists() else None
    if trial["verdict"] != "hang":
        return "no hang"
    if trial["culprit"] is None:
        return "blamed none" if culprit is None else "missed"
    return "named" if trial["culprit"]["pid"] == culprit else "innocent"


def seeded_hangs(folder: Path, count: int, seed: int, jobs: int) -> bool:
    draw = random.Random(seed)
    hangs = [draw_hang(draw) for _ in range(count)]
    for number, hang in enumerate(hangs):
        (folder / f"{number}.sh").write_text(command_of(number, hang))
    options = (*OPTIONS, "--stall", "1", "--trials", str(count), "--jobs", str(jobs))
    trials = summary_of(start(folder, "run", *options, "--", "sh", "{trial}.sh"))["trials"]
    tally: Counter[str] = Counter()
    for trial in trials:
        number = int(Path(trial["command"][-1]).stem)
        tally[found := outcome(folder, number, trial)] += 1
        if found not in ("named", "blamed none"):
            print(f"        {found}: {hangs[number]}: {trial['reason']}")
    named, due = tally["named"], tally["named"] + tally["missed"] + tally["no hang"]
    return all(
        [
            verdict(f"{named} of {due} hangs with a culprit named it", named >= 0.9 * due),
            verdict(f"{tally['innocent']} of {len(trials)} named an innocent process", not tally["innocent"]),
        ]
    )


def many_ranks(folder: Path, ranks: int) -> bool:
    command = (sys.executable, JOB, "ahead", str(ranks), str(ranks // 3), "first")
    summary = summary_of(start(folder, "run", *OPTIONS, "--stall", "8", "--", *command))
    (trial,) = summary["trials"]
    # With no grace, the verdict is due when the stall is flagged.
    flagged = trial["stalls"][-1]["flagged"]
    seconds, ended = journal(folder, "evidence-taken")[-1]["t"] - flagged, trial["ended"] - flagged
    report = subprocess.check_output([*TRIAGE, "report", summary["session"]], cwd=folder, text=True)
    lines = len(report.partition("## Where it is stuck")[2].partition("\n## ")[0].splitlines())
    return all(
        [
            verdict(f"{ranks} ranks: {trial['reason']}", outcome(folder, 0, trial) == "named"),
            verdict(
                f"the last evidence was written {seconds:.1f} s after the verdict (ended: {ended:.1f} s)",
                seconds <= 15,
            ),
            verdict(f"the report's section of stacks has {lines} lines", 0 < lines <= 80),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hangs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--ranks", type=int, default=64)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        results = [
            not arguments.hangs or seeded_hangs(Path(one), arguments.hangs, arguments.seed, arguments.jobs),
            not arguments.ranks or many_ranks(Path(other), arguments.ranks),
        ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
