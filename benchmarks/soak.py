"""One session of many trials with seeded faults of every kind.

    python benchmarks/soak.py [--trials 300] [--seed 1]

Every verdict and phase must be right, no process may be left, and the recorder may gain no descriptor
and under 2 MB.
"""

from __future__ import annotations

import argparse
import random
import runpy
import sys
import tempfile
import time
from pathlib import Path

from recording import FIXTURES, journal, processes_of, recorder, start, summary_of, verdict

LIMITS = ("--stall", "0.4", "--startup", "1.5", "--teardown", "0.6", "--grace", "0.1", "--vendor", "none")
# The tally needs a short record of each trial, and the heap grows in steps.
MOST_GROWTH_BYTES = 2e6


def soak(folder: Path, trials: int, seed: int) -> bool:
    script = str(FIXTURES / "faulty.py")
    expected = runpy.run_path(script)["VERDICTS"]
    faults = random.Random(seed).choices(sorted(expected), k=trials)
    # A reset that is followed by a missing card would rightly halt the plan, so there is no reset hook.
    hooks = ("--before", "true", "--on-stall", "true", "--trials", str(trials))
    viewer = start(folder, "run", *LIMITS, *hooks, "--", sys.executable, script, ",".join(faults), "{trial}")
    process, samples = recorder(folder), []
    while viewer.poll() is None and (ended := len(journal(folder, "trial-ended"))) < trials - 1:
        samples.append((ended, process.num_fds(), process.memory_info().rss))
        time.sleep(0.3)
    found = [(trial["verdict"], trial["phase"]) for trial in summary_of(viewer)["trials"]]
    wrong = [(fault, each) for fault, each in zip(faults, found, strict=False) if expected[fault] != each]
    early = [sample for sample in samples if 0.1 * trials <= sample[0] <= 0.2 * trials]
    late = [sample for sample in samples if sample[0] >= 0.9 * trials]
    descriptors, memory = (
        [min(each[column] for each in part) for part in (early, late)] for column in (1, 2)
    )
    left = processes_of(folder)
    return all(
        [
            verdict(
                f"{len(found) - len(wrong)} of {trials} verdicts right {wrong or ''}",
                len(found) == trials and not wrong,
            ),
            verdict(f"{len(left)} processes left", not left),
            verdict("descriptors: {} early, {} late".format(*descriptors), descriptors[1] <= descriptors[0]),
            verdict(
                f"memory: {memory[0] / 1e6:.1f} MB early, {memory[1] / 1e6:.1f} MB late",
                memory[1] - memory[0] < MOST_GROWTH_BYTES,
            ),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return 0 if soak(Path(folder), arguments.trials, arguments.seed) else 1


if __name__ == "__main__":
    sys.exit(main())
