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
from triage.model.stacks import Frame, Stack, ThreadStack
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
STUCK = "iterate(5); block()"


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


def path_without_debuggers(bench):
    for tool in ("gdb", "eu-stack"):
        (bench.folder / "bin" / tool).unlink()
    return str(bench.folder / "bin")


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


@pytest.mark.parametrize("tool", ["gdb", "eu-stack"])
def test_a_cpp_program_behind_a_shell_gets_a_stack(bench, tool):
    use_real(bench, tool)
    build(bench, "repro.cpp", PROGRAM, "-o", "repro")
    assert bench.trial(command=["sh", "-c", "./repro; true"])["verdict"] == "hang"
    evidence = last_evidence(bench)
    (stack,) = evidence.stacks
    (finish, finish_line), main = lines_in(stack.threads[0], "repro.cpp")
    assert (finish.partition("(")[0], finish_line, main) == ("mesh::Queue::finish", 4, ("main", 9))
    assert (stack.method, stack.threads[0].main, evidence.gaps) == (tool, True, ())


def test_py_spy_gives_the_frames_under_python_where_there_is_no_debugger(bench):
    build(bench, "locks.c", TWO_MUTEXES, "-shared", "-fPIC", "-o", "liblocks.so")
    command = bench.script("import ctypes; iterate(5); ctypes.CDLL('./liblocks.so').submit()")
    bench.trial(command=command, PATH=path_without_debuggers(bench))
    # py-spy gives the line that a call returns to.
    assert lines_in(last_evidence(bench).stacks[0].threads[0], "locks.c") == [("submit", 17)]


def test_a_refused_attach_is_one_gap_with_the_remedy(bench):
    bench.tool("gdb", "echo 'ptrace: Operation not permitted.' >&2")
    trial = bench.trial(command=bench.script("if os.fork(): iterate(5); os.wait()\nblock()"))
    evidence = last_evidence(bench)
    (gap,) = evidence.gaps
    assert "gdb was not allowed to attach" in gap
    assert "ptrace_scope" in gap
    assert (trial["verdict"], len(evidence.stacks)) == ("hang", 2)


def test_no_debugger_touches_a_stall_that_recovers_or_a_trial_with_no_stacks(bench):
    bench.tool("gdb", "touch attached")
    command = bench.script("iterate(5); await_file('go'); send('iter', i=5)")
    assert bench.trial("--grace", "60", "--on-stall", "touch go", command=command)["verdict"] == "pass"
    assert bench.trial("--no-stacks", command=bench.script(STUCK))["verdict"] == "hang"
    assert not (bench.folder / "attached").exists()


def test_a_held_trial_is_attached_only_at_its_release(bench):
    bench.tool("gdb", "touch attached")
    process, folder = bench.start("--hold", command=bench.script(STUCK))
    waiting(folder, "hold")
    assert not (bench.folder / "attached").exists()
    bench.triage("release", folder)
    bench.finish(process)
    assert (bench.folder / "attached").exists()


def test_a_death_that_the_debugger_causes_is_no_finding(bench):
    bench.tool("gdb", 'kill -ABRT "$(cat pid)"; while kill -0 "$(cat pid)"; do sleep 0.02; done')
    command = bench.script("open('pid', 'w').write(str(os.getpid())); " + STUCK)
    trial = bench.trial(command=command)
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
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stuck:
        evidence = Evidence(0, "stall", processes=(ProcessState(stuck.pid, 1, "cat", "blocked", 0, 0, 1),))
        (gap,) = with_native_stacks(evidence, bench.folder, bench.folder, Deadline(0.2)).gaps
    assert "did not finish in 0.2 s" in gap
