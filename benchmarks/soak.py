"""One session of many trials with seeded faults of every kind.

    python benchmarks/soak.py [--trials 300] [--seed 1] [--jobs 4] [--wrapper 'COMMAND...'] [--cards]

Every verdict and phase must be right, no process may be left, and neither the recorder nor a worker may
gain a descriptor, or 2 MB. --wrapper goes before each trial's command. With --cards, each worker has a
stand-in Tenstorrent card, and the reset hits them all: none may run during a trial.
"""

from __future__ import annotations

import argparse
import os
import random
import runpy
import shlex
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from recording import FIXTURES, journal, processes_of, recorder_and_workers, start, summary_of, until, verdict

LIMITS = ("--stall", "0.4", "--startup", "1.5", "--teardown", "0.6", "--grace", "0.1")
# The tally needs a short record of each trial, and the heap grows in steps.
MOST_GROWTH_BYTES = 2e6


def stand_in_cards(folder: Path, count: int) -> tuple[str, ...]:
    """Make the driver's files for some cards, and return the options that run on them."""
    for node in range(count):
        card = folder / f"root/sys/class/tenstorrent/tenstorrent!{node}"
        card.mkdir(parents=True)
        (card / "device").symlink_to(folder / f"root/0000:{node + 1:02x}:00.0")
    os.environ.update(TRIAGE_SYSROOT=str(folder / "root"), TRIAGE_LOCKS=str(folder))
    # Without telemetry, no real tt-smi is run.
    return "--devices", "all", "--vendor", "tenstorrent", "--no-telemetry", "--reset", "sleep 0.05"


def resets_were_alone(folder: Path) -> bool:
    starts, ends = (
        journal(folder, "trial-started"),
        {end["trial"]: end for end in journal(folder, "trial-ended")},
    )
    resets = [hook for hook in journal(folder, "hook-ran") if hook["hook"] == "reset"]
    harmed = [
        start["trial"]
        for start in starts
        if any(
            start["t"] < reset["t"] and reset["t"] - reset["seconds"] < ends[start["trial"]]["t"]
            for reset in resets
        )
    ]
    dirty, cleaned = (
        sum(end.get("dirty", False) for end in ends.values()),
        len(journal(folder, "device-cleaned")),
    )
    text = f"{len(resets)} resets cleaned {cleaned} of {dirty} dirty cards, during {len(harmed)} trials"
    return verdict(text, bool(resets) and cleaned == dirty and not harmed)


def soak(folder: Path, trials: int, seed: int, jobs: int, wrapper: list[str], has_cards: bool) -> bool:
    script = str(FIXTURES / "faulty.py")
    expected = runpy.run_path(script)["VERDICTS"]
    # A reset that is followed by a missing card would rightly retire that card.
    kinds = sorted(expected.keys() - {"no_card"} if has_cards else expected)
    faults = random.Random(seed).choices(kinds, k=trials)
    workers = stand_in_cards(folder, jobs) if has_cards else ("--jobs", str(jobs), "--vendor", "none")
    hooks = ("--before", "true", "--on-stall", "true", "--trials", str(trials))
    command = (*wrapper, sys.executable, script, ",".join(faults), "{trial}")
    viewer = start(folder, "run", *LIMITS, *hooks, *workers, "--", *command)
    until(lambda: journal(folder, "trial-started"))
    processes, samples = recorder_and_workers(folder), []
    while viewer.poll() is None and (ended := len(journal(folder, "trial-ended"))) < trials - jobs:
        samples.append(
            (ended, [each.num_fds() for each in processes], [each.memory_info().rss for each in processes])
        )
        time.sleep(0.3)
    found = [(trial["verdict"], trial["phase"]) for trial in summary_of(viewer)["trials"]]
    wrong = [(fault, each) for fault, each in zip(faults, found, strict=False) if expected[fault] != each]
    early = [sample for sample in samples if 0.1 * trials <= sample[0] <= 0.2 * trials] or samples[:1]
    late = [sample for sample in samples if sample[0] >= 0.9 * trials] or samples[-1:]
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
            not has_cards or resets_were_alone(folder),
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
    parser.add_argument("--wrapper", type=shlex.split, default=[])
    parser.add_argument("--cards", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options = (arguments.trials, arguments.seed, arguments.jobs, arguments.wrapper, arguments.cards)
        return 0 if soak(Path(folder), *options) else 1


if __name__ == "__main__":
    sys.exit(main())
