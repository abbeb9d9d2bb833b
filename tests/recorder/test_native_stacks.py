"""Native stacks of a hang, from real debuggers on real C."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from workbench import last_evidence, waiting

from triage.devices.tool_log import Deadline
from triage.model.evidence import Evidence, ProcessState
from triage.model.requests import Request
from triage.model.stacks import Frame, Stack, ThreadStack
from triage.recorder.client import submit
from triage.recorder.evidence.native_stacks import processes_to_attach, with_native_stacks

TWO_MUTEXES = """#include <pthread.h>
static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER, cache = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;
static void *evict(void *unused) {
  pthread_mutex_lock(&cache);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(&queue);
  return unused;
}
void submit(void) {
  pthread_t thread;
  pthread_barrier_init(&both, 0, 2);
  pthread_create(&thread, 0, evict, 0);
  pthread_mutex_lock(&queue);
  pthread_barrier_wait(&both);
  pthread_mutex_lock(&cache);
}
"""
TEST_FILE = """import ctypes, threading, time
def test_submit():
    threading.Thread(target=lambda: time.sleep(99), daemon=True).start()
    ctypes.CDLL("./liblocks.so").submit()
"""
PROGRAM = """#include <stdio.h>
#include <unistd.h>
namespace mesh { struct Queue { void finish(int) {
  for (;;) pause();
} }; }
int main() {
  for (int i = 0; i < 5; i++) printf("{\\"ev\\": \\"iter\\", \\"i\\": %d}\\n", i);
  fflush(stdout);
  mesh::Queue().finish(1);
}
"""
WAITER = [sys.executable, "-uc", "print('ready'); import os; os.read(0, 1)"]
STUCK = "iterate(5); time.sleep(600)"


def use_real(bench, tool):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    (bench.folder / "bin" / tool).unlink()


def build(bench, name, source, *flags):
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    (bench.folder / name).write_text(source)
    compiler = "gcc" if name.endswith(".c") else "g++"
    subprocess.run([compiler, "-g", "-pthread", name, *flags], cwd=bench.folder, check=True)


def lines_in(thread, name):
    return [(each.function, each.line) for each in thread.native_frames if (each.file or "").endswith(name)]


def attach_to(bench, command, seconds=30):
    """Takes native stacks of two processes of a command that says when it is ready."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": bench.folder}
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        assert one.stdout.readline() == other.stdout.readline() == b"ready\n"
        states = tuple(ProcessState(each.pid, 1, "", "blocked", 0, 0, 1) for each in (one, other))
        evidence = Evidence(0, "stall", processes=states)
        return with_native_stacks(evidence, bench.folder, bench.folder, Deadline(seconds))


@pytest.mark.parametrize("tool", ["gdb", "eu-stack"])
def test_two_mutexes_under_pytest_give_both_c_lines(bench, tool):
    use_real(bench, tool)
    build(bench, "locks.c", TWO_MUTEXES, "-shared", "-fPIC", "-o", "liblocks.so")
    (bench.folder / "test_locks.py").write_text(TEST_FILE)
    (bench.folder / ".gdbinit").write_text("shell touch init-was-read\n")
    # A plugin may start threads of its own.
    env = {"HOME": str(bench.folder), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    summary = bench.run(command=[sys.executable, "-m", "pytest", "test_locks.py"], **env)
    (stack,) = last_evidence(bench).stacks
    main, sleeper, evictor = stack.threads
    assert (main.frames[0].function, lines_in(main, "locks.c")) == ("test_submit", [("submit", 16)])
    assert main.native_frames[-1].library == str(bench.folder / "liblocks.so")
    assert (evictor.frames, lines_in(evictor, "locks.c")) == ((), [("evict", 7)])
    assert sleeper.frames[0].function == "<lambda>"
    assert sleeper.native_frames
    assert all("libc" in frame.library for frame in sleeper.native_frames)
    assert not (bench.folder / "init-was-read").exists()
    with zipfile.ZipFile(bench.folder / summary["bundle"]) as bundle:
        (raw,) = [name for name in bundle.namelist() if name.endswith(f"stacks/{tool}-{stack.pid}.txt")]
        assert b"_PyEval_EvalFrame" in bundle.read(raw)


def test_a_cpp_program_behind_a_shell_gets_a_stack(bench):
    use_real(bench, "gdb")
    build(bench, "repro.cpp", PROGRAM, "-o", "repro")
    assert bench.trial(command=["sh", "-c", "./repro; true"])["verdict"] == "hang"
    evidence = last_evidence(bench)
    (stack,) = evidence.stacks
    (finish, finish_line), main = lines_in(stack.threads[0], "repro.cpp")
    assert (finish.partition("(")[0], finish_line, main) == ("mesh::Queue::finish", 4, ("main", 9))
    assert (stack.method, stack.threads[0].main, evidence.gaps) == ("gdb", True, ())


def test_py_spy_gives_native_frames_where_there_is_no_debugger(bench, monkeypatch):
    monkeypatch.setenv("PATH", str(bench.folder))
    stack = attach_to(bench, WAITER).stacks[0]
    assert stack.method == "py-spy"
    assert any("libc" in frame.library for frame in stack.threads[0].native_frames)


def test_a_refused_attach_is_one_gap_with_the_remedy(bench, monkeypatch):
    monkeypatch.setenv("PATH", bench.env["PATH"])
    bench.tool("gdb", "echo 'ptrace: Operation not permitted.' >&2")
    (gap,) = attach_to(bench, WAITER).gaps
    assert "gdb was not allowed to attach" in gap
    assert "ptrace_scope" in gap


def test_no_debugger_touches_a_stall_that_recovers_or_a_trial_with_no_stacks(bench):
    bench.tool("gdb", "touch attached")
    command = bench.script("iterate(5); await_file('go'); send('iter', i=5)")
    assert bench.trial("--grace", "60", "--on-stall", "touch go", command=command)["verdict"] == "pass"
    assert bench.trial("--no-stacks", command=bench.script(STUCK))["verdict"] == "hang"
    assert not (bench.folder / "attached").exists()


def test_a_held_trial_is_attached_only_at_its_release_and_a_death_from_that_is_no_finding(bench):
    bench.tool(
        "gdb", 'touch attached; kill -ABRT "$(cat pid)"; while kill -0 "$(cat pid)"; do sleep 0.02; done'
    )
    command = bench.script("open('pid', 'w').write(str(os.getpid())); " + STUCK)
    process, folder = bench.start("--hold", command=command)
    waiting(folder, "hold")
    assert not (bench.folder / "attached").exists()
    submit(folder, Request("release"), attended=False)
    (trial,) = bench.finish(process)["trials"]
    assert (trial["verdict"], trial["signal"]) == ("hang", "SIGABRT")
    assert "also" not in trial["reason"]


def test_equal_processes_are_attached_once_and_one_without_python_comes_early():
    def stack(pid, line):
        return Stack((ThreadStack((Frame("train.py", line, "step"),)),), pid)

    stacks = (stack(1001, 7), *(stack(pid, 9) for pid in range(1002, 1065)))
    other = ProcessState(os.getpid(), 1, "server", "blocked", 0, 0, 1)
    assert processes_to_attach(Evidence(0, "stall", stacks, (other,))) == [1001, os.getpid(), 1002]


def test_under_yama_the_child_its_forks_and_its_python_children_name_the_worker(bench):
    """A library in front of libc notes the calls, since the kernel here may have no Yama."""
    spy = """#include <stdio.h>
    #include <unistd.h>
    #include <sys/syscall.h>
    int prctl(int option, long a, long b, long c, long d) {
      if (option == 0x59616d61) {
        FILE *log = fopen("named", "a");
        fprintf(log, "%d %ld\\n", getpid(), a);
        fclose(log);
      }
      return syscall(SYS_prctl, option, a, b, c, d);
    }"""
    build(bench, "spy.c", spy, "-shared", "-fPIC", "-o", "spy.so")
    scope = bench.folder / "root/proc/sys/kernel/yama/ptrace_scope"
    scope.parent.mkdir(parents=True)
    scope.write_text("1\n")
    bench.script("os.fork() and os.wait(); print(os.getpid(), file=open('pids', 'a'))")
    command = ["sh", "-c", f"echo $PPID > worker; echo $$ > pids; {sys.executable} repro.py; true"]
    bench.trial(command=command, LD_PRELOAD=str(bench.folder / "spy.so"))
    worker, pids = (bench.folder / "worker").read_text().strip(), (bench.folder / "pids").read_text().split()
    assert len(pids) == 3
    assert set((bench.folder / "named").read_text().splitlines()) == {f"{pid} {worker}" for pid in pids}


def test_a_debugger_that_hangs_is_ended_at_the_deadline(bench, monkeypatch):
    monkeypatch.setenv("PATH", bench.env["PATH"])
    bench.tool("eu-stack", "exec sleep 600")
    (gap,) = attach_to(bench, WAITER, seconds=0.2).gaps
    assert "did not finish in 0.2 s" in gap
