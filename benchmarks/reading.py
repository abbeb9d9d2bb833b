"""`triage report FILE --json` beside lnav and a Python loop, on the same generated files.

    python benchmarks/reading.py [--lines 1000000] [--rounds 3]

Each figure is the CPU time, user and system, of a whole process: the median of some rounds in which the
programs take turns. Every answer is checked against the loop's. The exit status is 1 when a target is missed.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from heartbeat_files import PLAIN_LINES, write_heartbeats, write_plain_lines

TRIAGE = Path(sys.executable).with_name("triage")
LOOP = """
import json, sys
count, total, longest = 0, 0.0, 0.0
for line in open(sys.argv[1]):
    try:
        ms = json.loads(line)["ms"]
    except ValueError:
        continue
    count, total = count + 1, total + ms
    if ms > longest:
        longest = ms
print(json.dumps({"count": count, "mean": total / count, "max": longest}))
"""
REGEX_LOOP = """
import json, re, sys
search = re.compile(sys.argv[2]).search
count, total, longest = 0, 0.0, 0.0
for line in open(sys.argv[1]):
    if found := search(line):
        last, ms = int(found[1]), float(found[2])
        count, total = count + 1, total + ms
        if ms > longest:
            longest = ms
print(json.dumps({"count": count, "mean": total / count, "max": longest}))
"""
LNAV_FORMAT = {
    "heartbeats": {
        "json": True,
        "file-pattern": r"clean\.jsonl",
        "timestamp-field": "t",
        "body-field": "ev",
        "line-format": [{"field": "ev"}],
        "value": {"i": {"kind": "integer"}, "ms": {"kind": "float"}},
    }
}
LNAV_QUERY = ";select count(ms) as count, avg(ms) as mean, max(ms) as max from heartbeats"


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mb: float


class Outcome(NamedTuple):
    cost: Cost
    iterations: int
    longest_ms: float


def measured(command: list[str | Path], env: dict[str, str] | None = None) -> tuple[Cost, Any]:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=env) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{command[0]} exited with {child.returncode}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6), json.loads(output)


def triage(path: Path) -> Outcome:
    cost, summary = measured([TRIAGE, "report", path, "--json"])
    (trial,) = summary["trials"]
    return Outcome(cost, trial["iterations"], trial["latency_ms"]["max"])


def loop(path: Path) -> Outcome:
    program = [REGEX_LOOP, path, PLAIN_LINES[path.stem][1]] if path.stem in PLAIN_LINES else [LOOP, path]
    cost, answer = measured([sys.executable, "-c", *program])
    return Outcome(cost, answer["count"], answer["max"])


def lnav(path: Path) -> Outcome:
    home = path.parent / "lnav"
    formats = home / "formats" / "installed"
    formats.mkdir(parents=True, exist_ok=True)
    (formats / "heartbeats.json").write_text(json.dumps(LNAV_FORMAT))
    command: list[str | Path] = ["lnav", "-n", "-I", home, "-c", LNAV_QUERY, "-c", ":write-json-to -", path]
    cost, (answer,) = measured(command, {"PATH": os.environ["PATH"], "HOME": str(home)})
    return Outcome(cost, answer["count"], answer["max"])


def measure(folder: Path, lines: int, rounds: int) -> dict[tuple[str, str], Cost]:
    """Costs by file and program."""
    files = {name: folder / f"{name}.jsonl" for name in ("clean", "junk", "digests", "distinct", "tenfold")}
    write_heartbeats(files["clean"], lines)
    write_heartbeats(files["junk"], lines, junk=0.01)
    write_heartbeats(files["digests"], lines, digest_every=1)
    write_heartbeats(files["distinct"], lines, digest_every=1, distinct=True)
    write_heartbeats(files["tenfold"], 10 * lines)
    for name, (template, _) in PLAIN_LINES.items():
        files[name] = folder / f"{name}.log"
        write_plain_lines(files[name], template, lines)
    programs: dict[str, list[Callable[[Path], Outcome]]] = {name: [triage, loop] for name in files}
    programs["clean"] += [lnav] if shutil.which("lnav") else []
    programs["tenfold"] = [triage]
    costs = defaultdict(list)
    for _ in range(rounds):
        for name, path in files.items():
            outcomes = {program.__name__: program(path) for program in programs[name]}
            for program, outcome in outcomes.items():
                is_complete = outcome.iterations == (10 * lines if name == "tenfold" else lines)
                longest = outcomes.get("loop", outcome).longest_ms
                if not is_complete or not math.isclose(outcome.longest_ms, longest):
                    sys.exit(f"{program} misread the {name} file: {outcome}")
                costs[name, program].append(outcome.cost)
    return {
        key: Cost(statistics.median(cost.cpu_seconds for cost in each), max(cost.peak_mb for cost in each))
        for key, each in costs.items()
    }


def report(costs: dict[tuple[str, str], Cost]) -> bool:
    """Prints the table, and says whether every target was met."""
    rows = [
        ("native heartbeats / lnav", "clean", ("clean", "lnav"), 1 / 3),
        ("native heartbeats / loop", "clean", ("clean", "loop"), 0.43),
        ("1% junk lines / loop", "junk", ("junk", "loop"), 1.0),
        ("a digest on every line / loop", "digests", ("digests", "loop"), 1.0),
        ("a new digest on every line / loop", "distinct", ("distinct", "loop"), 1.0),
        *((f"plain lines, {name} / regex loop", name, (name, "loop"), 1.0) for name in PLAIN_LINES),
        ("ten times the lines / triage", "tenfold", ("clean", "triage"), 11.0),
    ]
    met = []
    print(f"{'work / peer':36}{'triage':>9}{'peer':>9}{'ratio':>8}{'target':>8}")
    for title, name, peer, target in rows:
        if peer not in costs:
            print(f"{title:36}not measured: {peer[1]} is not on PATH")
            continue
        ours, theirs = costs[name, "triage"].cpu_seconds, costs[peer].cpu_seconds
        met.append(ours / theirs <= target)
        print(f"{title:36}{ours:7.2f} s{theirs:7.2f} s{ours / theirs:8.2f}{target:8.2f}  {_word(met[-1])}")
    peak = costs["tenfold", "triage"].peak_mb
    met.append(peak < 600)
    print(f"{'ten times the lines, peak memory':36}{peak:6.0f} MB{'600 MB':>25}  {_word(met[-1])}")
    return all(met)


def _word(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--lines", type=int, default=1_000_000, help="the targets are set for the default")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="triage-reading-") as folder:
        return 0 if report(measure(Path(folder), options.lines, options.rounds)) else 1


if __name__ == "__main__":
    sys.exit(main())
