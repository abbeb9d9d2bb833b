"""What the recorder's benchmarks share: real sessions, started as a user starts them."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import psutil

T = TypeVar("T")

TRIAGE = [sys.executable, "-m", "triage"]
FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"


def start(folder: Path, *words: str) -> subprocess.Popen[bytes]:
    command = [*TRIAGE, words[0], "--json", "--sessions", str(folder), *words[1:]]
    # The box's defaults, such as its reset, must stay out of it.
    env = {**os.environ, "XDG_CONFIG_HOME": str(folder)}
    return subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def summary_of(process: subprocess.Popen[bytes]) -> Any:
    return json.loads(process.communicate()[0])


def journal(folder: Path, kind: str) -> list[Any]:
    """The whole records of one kind, from the only session in `folder`."""
    lines = [line for file in folder.glob("*/journal.jsonl") for line in file.read_text().split("\n")]
    return [json.loads(line) for line in lines if line.startswith(f'{{"ev": "{kind}"') and line.endswith("}")]


def recorder(folder: Path, number: int = 1) -> psutil.Process:
    return psutil.Process(until(lambda: journal(folder, "recorder-started")[number - 1 :])[0]["pid"])


def recorder_and_workers(folder: Path) -> list[psutil.Process]:
    """The recorder has other children too, for a moment each."""
    until(lambda: journal(folder, "child-started"))
    return [recorder(folder), *(psutil.Process(each["pid"]) for each in journal(folder, "worker-started"))]


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def until(condition: Callable[[], T]) -> T:
    while not (found := condition()):
        time.sleep(0.01)
    return found


def processes_of(folder: Path) -> list[int]:
    """Whatever still carries the mark of one of its trials."""
    marked = psutil.process_iter(["environ"])
    marks = {each.pid: (each.info["environ"] or {}).get("TRIAGE_TRIAL_DIR", "") for each in marked}
    return [pid for pid, mark in marks.items() if mark.startswith(str(folder))]


def verdict(text: str, is_met: bool) -> bool:
    print(f"{'met   ' if is_met else 'MISSED'}  {text}", flush=True)
    return is_met
