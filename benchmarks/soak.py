"""One session of many trials with seeded faults of every kind.

    python benchmarks/soak.py [--trials 300] [--seed 1] [--jobs 4]

Every verdict and phase must be right, no process may be left, and neither the recorder nor a worker may
gain a descriptor, or 2 MB.
"""

from __future__ import annotations

import argparse
import random
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from recording import FIXTURES, journal, processes_of, recorder_and_workers, start, summary_of, until, verdict

LIMITS = ("--stall", "0.4", "--startup", "1.5", "--teardown", "0.6", "--grace", "0.1", "--vendor", "none")
# The tally needs a short record of each trial, and the heap grows in steps.
MOST_GROWTH_BYTES = 2e6


def soak(folder: Path, trials: int, seed: int, jobs: int) -> bool:
    script = str(FIXTURES / "faulty.py")
    expected = runpy.run_path(script)["VERDICTS"]
    faults = random.Random(seed).choices(sorted(expected), k=trials)
    # A reset that is followed by a missing card would rightly halt the plan, so there is no reset hook.
    hooks = ("--before", "true", "--on-stall", "true", "--trials", str(trials), "--jobs", str(jobs))
    viewer = start(folder, "run", *LIMITS, *hooks, "--", sys.executable, script, ",".join(faults), "{trial}")
    until(lambda: journal(folder, "trial-started"))
    processes, samples = recorder_and_workers(folder), []
    while viewer.poll() is None and (ended := len(journal(folder, "trial-ended"))) < trials - jobs:
        samples.append(
            (ended, [each.num_fds() for each in processes], [each.memory_info().rss for each in processes])
        )
        time.sleep(0.3)
    found = [(trial["verdict"], trial["phase"]) for trial in summary_of(viewer)["trials"]]
    wrong = [(fault, each) for fault, each in zip(faults, found, strict=False) if expected[fault] != each]
    early = [sample for sample in samples if 0.1 * trials <= sample[0] <= 0.2 * trials]
    late = [sample for sample in samples if sample[0] >= 0.9 * trials]
    # The least of each process, the recorder's first.
    descriptors, memory = (
        [np.min([each[column] for each in part], axis=0) for part in (early, late)] for column in (1, 2)
    )
    left = processes_of(folder)
    return all(
        [
            verdict(
                f"{len(found) - len(wrong)} of {trials} verdicts right {wrong or ''}",
                len(found) == trials and not wrong,
            ),
            verdict(f"{len(left)} processes left", not left),
            verdict(
                "descriptors: {} early, {} late".format(*descriptors), all(descriptors[1] <= descriptors[0])
            ),
            verdict(
                f"memory: {(memory[0] / 1e6).round(1)} MB early, {(memory[1] / 1e6).round(1)} MB late",
                all(memory[1] - memory[0] < MOST_GROWTH_BYTES),
            ),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if soak(Path(folder), arguments.trials, arguments.seed, arguments.jobs) else 1


if __name__ == "__main__":
    sys.exit(main())
