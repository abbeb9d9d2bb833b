"""The console beside toolong and a minimal Textual app, each in a pseudo-terminal of 160x48.

    python benchmarks/console_speed.py [--toolong PATH/TO/tl] [--rounds 3] [--seconds 10]

Figures are the CPU time of the whole process, but for the delay of a key, which is wall time. toolong pins
an older Textual, so it needs an environment of its own. The exit status is 1 when a target is missed.
"""

from __future__ import annotations

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from heartbeat_files import write_heartbeats

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "console"))
from real_terminal import RealTerminal

TRIAGE = Path(sys.executable).with_name("triage")
MINIMAL_APP = """
from textual.app import App
from textual.widgets import Static
class Minimal(App):
    def compose(self):
        yield Static("first frame")
Minimal().run()
"""
WRITER = """
import sys, time
path, rate, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
start, written = time.monotonic(), 1
with open(path, "a") as file:
    while written < count:
        time.sleep(0.0125)
        due, now = min(int((time.monotonic() - start) * rate), count), round(time.time(), 3)
        file.writelines(
            f'{{"ev": "iter", "i": {i}, "ms": {12 + i * 7919 % 100 / 100}, "t": {now}}}\\n'
            for i in range(written, due)
        )
        file.flush()
        written = max(written, due)
"""
FIRST_LINE = '{"ev": "iter", "i": 0, "ms": 12.5, "t": 1798174719.0}\n'
# A key, and words that only its repaint draws.
KEYS = (("5", "Heartbeats are read"), ("v", "histogram ─"), ("6", "Conclusion"), ("v", "Latency, ms ─"))

Command = Sequence[str | Path]
# What was measured, its figure, and whether it meets its target.
Finding = tuple[str, str, bool]


def cpu_until(command: Command, *phrases: str) -> float:
    with RealTerminal(command) as terminal:
        terminal.sees(*phrases)
        return terminal.cpu_seconds


def in_turns(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The first round only warms the caches."""
    taken = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*taken, strict=True)]


def watch_for(terminal: RealTerminal, seconds: float) -> float:
    """Its share of a core meanwhile."""
    began, cpu = time.monotonic(), terminal.cpu_seconds
    while (left := began + seconds - time.monotonic()) > 0:
        terminal.written = b""
        if not terminal.read(left):
            raise SystemExit(f"{terminal.process.args} ended early.")
    return (terminal.cpu_seconds - cpu) / (time.monotonic() - began)


def fresh_log() -> Path:
    Path("live.jsonl").write_text(FIRST_LINE)
    return Path("live.jsonl")


def writing(rate: int, count: int) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, "-c", WRITER, "live.jsonl", str(rate), str(count)])


def following(viewer: Command, rate: int, seconds: float) -> float:
    with RealTerminal([*viewer, fresh_log()]) as terminal:
        terminal.sees('"iter"')
        with writing(rate, int(rate * (seconds + 1))):
            watch_for(terminal, 1)
            return watch_for(terminal, seconds)


def first_frames(options: argparse.Namespace) -> Iterator[Finding]:
    ours, minimal = in_turns(
        options.rounds,
        lambda: cpu_until([TRIAGE], "grid-sample-trace", "quit"),
        lambda: cpu_until([sys.executable, "-c", MINIMAL_APP], "first frame"),
    )
    figure = f"{ours:.2f} s, {ours / minimal:.2f} times a minimal app's {minimal:.2f} s"
    yield "Launcher's first frame", figure, ours <= 2 * minimal
    write_heartbeats("million.jsonl", 1_000_000)
    ours, peer = in_turns(
        options.rounds,
        lambda: cpu_until([TRIAGE, "open", "million.jsonl"], '"iter"', " p99 "),
        lambda: cpu_until([options.toolong, "million.jsonl"], '"iter"'),
    )
    yield (
        "First screen of a million",
        f"{ours:.2f} s, {ours / peer:.2f} of toolong's {peer:.2f} s",
        ours < peer,
    )


def tailing(options: argparse.Namespace) -> Iterator[Finding]:
    for rate, target in ((80, 0.10), (5000, 0.20)):
        ours = following([TRIAGE, "open"], rate, options.seconds)
        peer = following([options.toolong], rate, options.seconds)
        yield f"Following {rate} lines/s", f"{ours:.1%} of a core; toolong {peer:.1%}", ours <= target


def keys_under_load(options: argparse.Namespace) -> Iterator[Finding]:
    count, delays = int(100_000 * options.seconds) + 7, []
    with RealTerminal([TRIAGE, "open", fresh_log()]) as terminal:
        terminal.sees('"iter"')
        with writing(100_000, count) as writer:
            while writer.poll() is None:
                for key, words in KEYS:
                    watch_for(terminal, 0.11)
                    began = time.monotonic()
                    terminal.press(key)
                    terminal.sees(words)
                    delays.append(1000 * (time.monotonic() - began))
        # Help covers the list of trials, so closing it draws their count of iterations afresh.
        terminal.press("?")
        terminal.sees("Everywhere")
        terminal.press("?")
        terminal.sees(f" {count} ")
    figure = f"median {statistics.median(delays):.0f} ms, worst {max(delays):.0f} ms of {len(delays)}"
    yield "Key at 100000 lines/s", f"{figure}; all {count} lines shown", max(delays) < 100


def idling(options: argparse.Namespace) -> Iterator[Finding]:
    subprocess.run([TRIAGE, "run", "--headless", "--", "cat", fresh_log()], check=True, capture_output=True)
    session = next(path for path in Path("sessions").iterdir() if path.is_dir())
    screens: dict[str, Command] = {
        "launcher": [TRIAGE],
        "ended session": [TRIAGE, "open", session],
        "quiet log": [TRIAGE, "open", "live.jsonl"],
    }
    for name, command in screens.items():
        with RealTerminal(command) as terminal:
            terminal.sees("quit")
            watch_for(terminal, options.seconds)
            share = watch_for(terminal, options.seconds)
        yield f"Idle {name}", f"{share:.2%} of a core", share < 0.01


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--toolong", default="tl", help="toolong's program")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="how long each load lasts")
    options = parser.parse_args()
    if (toolong := shutil.which(options.toolong)) is None:
        parser.error(
            "toolong was not found. Install it with `pipx install toolong`, or name it with --toolong."
        )
    options.toolong, all_met = os.path.abspath(toolong), True
    os.environ.pop("TRIAGE_SESSIONS", None)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        # Every program runs from bytecode, as it does once installed.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = os.path.join(folder, "bytecode")
        for group in (first_frames, tailing, keys_under_load, idling):
            for name, figure, is_met in group(options):
                print(f"{name:28}{figure}{'' if is_met else '  MISSED'}", flush=True)
                all_met &= is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
