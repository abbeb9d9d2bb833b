"""Runs `triage` in a fork of a process that has already imported it.

The suite runs the command hundreds of times, and most of a short run is spent on imports.
The recorder and the repro still start as they do for a user.
"""

import atexit
import importlib
import json
import os
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

_PRELOADED = (
    "cli.run_plan",
    "cli.commands.run",
    "report.bundle",
    "report.session_diff",
    "report.summary_json",
)
_idle_servers = []


def run_warm(words, cwd, env):
    server = _idle_servers.pop() if _idle_servers else _start_server()
    with tempfile.TemporaryDirectory() as outputs:
        request = {"words": list(map(os.fspath, words)), "cwd": str(cwd), "env": env, "outputs": outputs}
        print(json.dumps(request, default=os.fspath), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        _idle_servers.append(server)
        stdout, stderr = (Path(outputs, name).read_text() for name in ("1", "2"))
    return subprocess.CompletedProcess(words, status, stdout, stderr)


def _start_server():
    pipe = subprocess.PIPE
    server = subprocess.Popen([sys.executable, "-I", __file__], stdin=pipe, stdout=pipe, text=True)
    atexit.register(server.stdin.close)
    return server


def _serve():
    from triage.analysis.lean_numpy import import_lean_numpy

    import_lean_numpy()
    for name in _PRELOADED:
        importlib.import_module(f"triage.{name}")
    for line in sys.stdin:
        if (pid := os.fork()) == 0:
            os._exit(_command(**json.loads(line)))
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def _command(words, cwd, env, outputs):
    from triage.cli.main import main

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(f"{outputs}/{stream}", os.O_WRONLY | os.O_CREAT), stream)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["triage", *words]
    try:
        return main()
    except SystemExit as exit:
        return exit.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


if __name__ == "__main__":
    _serve()
