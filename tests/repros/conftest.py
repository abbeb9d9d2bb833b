import json
import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
REPROS = HERE.parents[1] / "repros"


@dataclass(frozen=True)
class Outcome:
    status: int
    stdout: str
    stderr: str

    def events(self, kind=None):
        records = [json.loads(line) for line in self.stdout.splitlines() if line.startswith("{")]
        return [record for record in records if kind in (None, record["ev"])]

    def rows(self, table):
        return [row for row in self.events("result") if row["table"] == table]

    def finding(self):
        (event,) = self.events("finding")
        return event["text"]

    def block(self):
        ((block,),) = (event["blocks"] for event in self.events("finding"))
        return block

    def failures(self):
        return [row["reason"] for row in self.events("result") if row.get("ok") is False]

    @property
    def opened(self):
        (record,) = self.events("open")
        return record

    def refusal(self):
        """The line that explains a `setup` verdict, having checked that it came alone."""
        assert (self.status, self.events()) == (2, []), self.stderr
        (line,) = self.stderr.splitlines()
        return line


@pytest.fixture(scope="session")
def repros():
    return REPROS


@pytest.fixture(scope="session")
def forker():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, HERE / "forker.py"]
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, **pipes, text=True, env=env, start_new_session=True) as process:
        yield process
        os.killpg(process.pid, signal.SIGKILL)  # With any child that a failed test left behind.


@pytest.fixture
def run(forker, tmp_path):
    """Runs a repro to its end in a child process, in tmp_path. It sees no GPU unless `gpu` is set."""

    def run(script, *arguments, env=None, path=(), gpu=False):
        request = {
            "argv": [str(REPROS / script), *map(str, arguments)],
            "folder": str(tmp_path),
            "path": list(map(str, path)),
            "env": {"XDG_CACHE_HOME": str(tmp_path), **({} if gpu else {"CUDA_VISIBLE_DEVICES": ""})},
        }
        request["env"] |= env or {}
        print(json.dumps(request), file=forker.stdin, flush=True)
        status = int(forker.stdout.readline())
        return Outcome(status, (tmp_path / "stdout").read_text(), (tmp_path / "stderr").read_text())

    return run


@pytest.fixture
def start(tmp_path):
    """Starts a repro in a fresh interpreter, for a test that watches it while it runs."""
    processes = []

    def start(script, *arguments, env=None):
        process = subprocess.Popen(
            [sys.executable, REPROS / script, *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
            env=os.environ | {"OMP_NUM_THREADS": "1"} | (env or {}),
            # A test run in the background inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        processes.append(process)
        return process

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text))
        return tmp_path / name

    return write
