"""A folder in which a test writes scripts and runs the real recorder on them."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
from report.commands import TRIAGE, triage
from warm_triage import warm_command

from triage.logs.open_any import read_summary
from triage.model.requests import Request
from triage.recorder.client import submit
from triage.recorder.pool.recovery import orphans_of
from triage.session.liveness import recorder_alive

FIXTURES = Path(__file__).with_name("fixtures")
FAULTY = str(FIXTURES / "faulty.py")
# Only the loop's allowance is short, so that a slow machine makes no false stall.
QUICK = ("--stall", "0.5", "--grace", "0.1", "--startup", "60", "--teardown", "60")
PRELUDE = f"""import os, signal, subprocess, sys, time
sys.path.append({str(FIXTURES)!r})
from faulty import block, healthy, iterate, send
def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.01)
"""


def until(condition, what="the condition"):
    deadline, pause = time.monotonic() + 60, 0.02
    while not (found := condition()):
        assert time.monotonic() < deadline, f"{what} never came"
        time.sleep(pause := min(1.2 * pause, 0.1))
    return found


def is_gone(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    return True


def functions_of(stack):
    return [frame["function"] for frame in stack["threads"][0]["frames"]]


class Workbench:
    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        # No test sees, locks or polls a real card.
        self.env = {
            "TRIAGE_SYSROOT": str(folder / "root"),
            "TRIAGE_LOCKS": str(folder),
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            # Else each session would ask whatever `python` is on the PATH for its packages.
            "VIRTUAL_ENV": sys.prefix,
        }
        self.tool("nvidia-smi", "exit 0")
        self.tool("tt-smi", "exit 1")
        # A real debugger would add a second to every hang.
        self.tool("eu-stack", "exit 1")
        self.tool("gdb", "exit 1")
        self._started = []

    def script(self, body, name="repro.py"):
        (self.folder / name).write_text(PRELUDE + textwrap.dedent(body))
        return [sys.executable, name]

    def tool(self, name, body):
        path = self.folder / "bin" / name
        path.write_text(f"#!/bin/sh\n{textwrap.dedent(body)}\n")
        path.chmod(0o755)

    def triage(self, *words, cwd=None, **env):
        return triage(*words, cwd=cwd or self.folder, env={**self.env, **env})

    def json(self, *words, **env):
        done = self.triage(words[0], "--json", *words[1:], **env)
        assert done.returncode in (0, 1, 125), done.stderr
        assert not any(log.read_text() for log in self.folder.glob("sessions/*/private/recorder.log"))
        return {**json.loads(done.stdout), "status": done.returncode, "stderr": done.stderr}

    def run(self, *options, command, **env):
        return self.json("run", *QUICK, *options, "--", *command, **env)

    def trial(self, *options, command, **env):
        (only,) = self.run(*options, command=command, **env)["trials"]
        return only

    def start(self, *options, command, launcher=(), kind="run", is_warm=True):
        """Returns the `triage run` process and its session's folder.

        If it is warm, that process is only a client that passes on SIGINT and SIGTERM to the real one.
        """
        earlier = set(self.folder.glob("sessions/*/journal.jsonl"))
        program = warm_command() if is_warm and not launcher else [*launcher, *TRIAGE]
        words = [*program, kind, "--json", *QUICK, *options, "--", *command]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._started.append(
            subprocess.Popen(words, cwd=self.folder, env={**os.environ, **self.env}, **pipes)
        )
        (journal,) = until(lambda: set(self.folder.glob("sessions/*/journal.jsonl")) - earlier, "a session")
        return self._started[-1], journal.parent

    def finish(self, process):
        return json.loads(process.communicate(timeout=60)[0])

    def close(self):
        for header in self.folder.glob("sessions/*/session.json"):
            while recorder_alive(header.parent):
                submit(header.parent, Request("stop"), attended=False)
                # Not at once again: a request that finds the recorder gone starts a new one.
                deadline = time.monotonic() + 3
                while recorder_alive(header.parent) and time.monotonic() < deadline:
                    time.sleep(0.03)
            for trial in read_summary(header.parent).session.trials[-64:]:
                for process in orphans_of(trial):
                    process.kill()
        for process in self._started:
            process.kill()
            process.wait()
            process.stdout.close()


def session_when(folder, condition):
    def look():
        session = read_summary(folder).session
        return session if condition(session) else None

    return until(look, "that state of the session")


def iterating(folder, number=1):
    return session_when(folder, lambda now: now.trial(number) and now.trial(number).heartbeats.iterations)


def waiting(folder, why):
    return session_when(folder, lambda now: now.waiting and now.waiting.why == why)


def recorder_of(folder):
    records = map(json.loads, (folder / "journal.jsonl").read_text().splitlines())
    return psutil.Process([record["pid"] for record in records if record["ev"] == "recorder-started"][-1])


def verdicts(summary):
    return [trial["verdict"] for trial in summary["trials"]]


def last_evidence(bench):
    """Of the latest trial of the latest session."""
    folder = max(bench.folder.glob("sessions/*/journal.jsonl")).parent
    return read_summary(folder).session.trials[-1].evidence[-1]
