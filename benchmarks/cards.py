"""What more cards gain, and what a long session costs.

    python benchmarks/cards.py

The cards are stand-ins. The exit status is 1 when a target is missed.
"""

from __future__ import annotations

import os
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from recording import FIXTURES, cpu_seconds, recorder_and_workers, start, summary_of, until, verdict

CARDS, TRIALS = 8, 80
LONG_PLAN, WINDOW = 2000, 200
HEARTBEATS = "".join(f'{{"ev": "iter", "i": {i}, "ms": 1.5, "digest": "9f3a61c0"}}\n' for i in range(20))


def stand_in_cards(folder: Path) -> None:
    sys.path.append(str(FIXTURES.parent))
    from fake_cards import tenstorrent_host

    host = SimpleNamespace(folder=folder)
    (folder / "bin").mkdir()
    tenstorrent_host(host, [f"0000:{number + 1:02x}:00.0" for number in range(CARDS)])
    path = f"{folder / 'bin'}:{os.environ['PATH']}"
    os.environ.update(TRIAGE_SYSROOT=str(folder / "root"), TRIAGE_LOCKS=str(folder), PATH=path)


def seconds_on(folder: Path, devices: str) -> float:
    """Of the whole command, with its start and its bundle."""
    began = time.monotonic()
    summary = summary_of(
        start(folder, "run", "--devices", devices, "--trials", str(TRIALS), "--", "sleep", "2")
    )
    assert summary["arms"][0]["valid"] == TRIALS
    return time.monotonic() - began


def speed_up(folder: Path) -> bool:
    one, all_cards = seconds_on(folder, "0"), seconds_on(folder, "all")
    text = f"{TRIALS} trials of 2 s: {one:.1f} s on one card, {all_cards:.1f} s on {CARDS}"
    return verdict(f"{text}, {one / all_cards:.2f} times as fast", one / all_cards >= 7)


def cost_per_trial(folder: Path) -> bool:
    """The CPU time of the recorder and its workers over the 200 trials that follow trials 200 and 2,000."""
    options = ("--devices", "0,1,2,3", "--until-fail", "--trials", str(LONG_PLAN + 2 * WINDOW))
    viewer = start(folder, "run", *options, "--", "printf", HEARTBEATS)
    (session,) = {path.parent for path in until(lambda: list(folder.glob("*/trials")))}
    processes, marks = recorder_and_workers(folder), []
    for trial in (WINDOW, 2 * WINDOW, LONG_PLAN, LONG_PLAN + WINDOW):
        until((session / f"trials/{trial:04}").exists)
        marks.append(cpu_seconds(processes))
    megabytes = [process.memory_info().rss / 1e6 for process in processes]
    summary_of(viewer)
    early, late = (1000 * (marks[at + 1] - marks[at]) / WINDOW for at in (0, 2))
    memory = f"memory then: the recorder {megabytes[0]:.1f} MB, a worker {max(megabytes[1:]):.1f} MB"
    return all(
        [
            verdict(
                f"CPU a trial: {early:.1f} ms at trial {WINDOW}, {late:.1f} ms at {LONG_PLAN}",
                late < 1.25 * early,
            ),
            verdict(memory, max(megabytes) < 45),
        ]
    )


def main() -> int:
    met = []
    for measure in (cost_per_trial, speed_up):
        with tempfile.TemporaryDirectory() as folder:
            stand_in_cards(Path(folder))
            met.append(measure(Path(folder)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
