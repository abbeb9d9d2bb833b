"""Runs `triage`, and its recorder, in forks of a process that has already imported them.

The suite runs the command hundreds of times, and most of a short run is spent on imports. Tests of
terminals and of the start itself launch both as a user does.
"""

import atexit
import contextlib
import ctypes
import functools
import gc
import importlib.metadata
import marshal
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

# The agent and a wheel's repros run in trials alone, and the console would bring in Textual.
_NOT_PRELOADED = {"__main__", "agent", "api", "console", "repros"}
# In place of a command's name, it asks for a recorder alone.
_RECORD = "--only-the-recorder"


def warm_command():
    """The words that start `triage`, for a shell or a `Popen`."""
    return [sys.executable, "-IS", str(Path(__file__).with_name("warm_client.py")), _address()]


def run_warm(words, cwd, env):
    from warm_client import run_on

    env = {name: os.fspath(value) for name, value in env.items()}
    with open(os.devnull) as stdin, tempfile.TemporaryFile("a+") as out, tempfile.TemporaryFile("a+") as err:
        streams = [each.fileno() for each in (stdin, out, err)]
        status = run_on(_address(), list(map(os.fspath, words)), str(cwd), env, streams)
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(words, status, out.read(), err.read())


def spawn_warm_recorder(arguments, lock, log):
    """Stands in for the client's `_spawn_recorder`, for a session that the test's own process starts."""
    from warm_client import run_on

    folder, _, *modes = arguments
    words = [_RECORD, folder, "3", *modes]
    assert run_on(_address(), words, os.getcwd(), dict(os.environ), [log, log, log, lock]) == 0


@functools.cache
def _address():
    folder = tempfile.mkdtemp()
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(address := f"{folder}/socket")
        listener.listen()
        words = [sys.executable, "-I", __file__, str(listener.fileno())]
        # If its output were a file, `sys.stdout` would go on seeking once a fork had put a pipe there.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        server = subprocess.Popen(words, pass_fds=[listener.fileno()], **pipes)
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.stdin.close)
    return address


def _serve(listener):
    from triage.analysis.trial.lean_numpy import import_lean_numpy

    gc.disable()
    import_lean_numpy()
    package = Path(sys.modules["triage"].__file__).parent
    for path in sorted(package.rglob("*.py")):
        names = path.relative_to(package).with_suffix("").parts
        if names[0] not in _NOT_PRELOADED and names[-1] not in ("__init__", "gdb_script"):
            importlib.import_module(".".join(["triage", *names]))
    sys.modules["triage.recorder.client"]._spawn_recorder = _fork_recorder
    _remember_packages()
    _fill_caches()
    # Collections in the forks would else copy every page.
    gc.freeze()
    gc.enable()
    # Our input ends with the tests.
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            _status_of(_fork(_fork, _answer, connection))


def _remember_packages():
    """Asks the tests' own interpreter for its packages once, where each session would ask it again."""
    recording = sys.modules["triage.recorder.provenance.interpreters"]
    ask, python_path = recording.describe_interpreter, os.environ.get("PYTHONPATH")
    own = ask(sys.executable)

    def describe(python, import_path=()):
        is_own = python == sys.executable and not import_path and os.environ.get("PYTHONPATH") == python_path
        return own if is_own else ask(python, import_path)

    recording.describe_interpreter = describe


def _fill_caches():
    """Bundles one real session here, so that no fork compiles the patterns of redaction and reports again."""
    from triage.cli.parser import build_parser
    from triage.logs.open_any import read_summary
    from triage.report.bundle import write_bundle
    from triage.report.summary_json import summary_text

    faulty = str(Path(__file__).with_name("fixtures") / "faulty.py")
    words = ["run", "--vendor", "none", "--", sys.executable, faulty, "healthy"]
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "r+") as null:
        env = {**os.environ, "TRIAGE_SESSIONS": folder, "TRIAGE_LOCKS": folder}
        _status_of(_fork(_command, words, folder, env, [null.fileno()] * 3))
        # If the product is broken, the tests will say how.
        with contextlib.suppress(Exception):
            session = next(Path(folder).glob("*/session.json")).parent
            write_bundle(session)
            summary_text(read_summary(session))
    build_parser()
    tempfile.tempdir = None


def _answer(connection):
    request, streams, *_ = socket.recv_fds(connection, 1 << 20, 4)
    pid = _fork(_command, *marshal.loads(request), streams)
    # pidfd_open, which conda's builds of Python lack.
    ended = ctypes.CDLL(None).syscall(434, pid, 0)
    while ended not in select.select([connection, ended], [], [])[0]:
        # If the client has been killed, so is its command.
        os.kill(pid, (connection.recv(1) or [signal.SIGKILL])[0])
    with contextlib.suppress(BrokenPipeError):
        connection.send(b"%d" % _status_of(pid))


def _command(words, cwd, env, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
    os.closerange(len(streams), os.sysconf("SC_OPEN_MAX"))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    if words[:1] == [_RECORD]:
        _fork_recorder(words[1:], lock=3, log=1)
        return
    sys.argv = ["triage", *words]
    sys.exit(sys.modules["triage.cli.main"].main())


def _fork_recorder(arguments, lock, log):
    def detach():
        os.setsid()
        for number, stream in enumerate((os.open(os.devnull, os.O_RDONLY), log, log)):
            os.dup2(stream, number)
        os.closerange(3, lock)
        os.closerange(lock + 1, os.sysconf("SC_OPEN_MAX"))
        _fork(sys.modules["triage.cli.record"].main, *arguments)

    sys.stdout.flush()
    _status_of(_fork(detach))


def _fork(function, *arguments):
    if pid := os.fork():
        return pid
    status = 0
    try:
        function(*arguments)
    except SystemExit as exit:
        status = exit.code or 0
    except BaseException:
        status = 1
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(status)


def _status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
