"""Parks one thread that dumps all stacks when it is signalled.

Only that thread is ever signalled, so no call that the script is blocked in returns early.
The recorder's half of this protocol is in recorder/evidence/agent_dump.py.
"""

# `signal` wraps this in enums, which would triple the cost of a fork.
import _signal  # type: ignore[import-not-found]
import _thread
import faulthandler
import os
import resource
import sys
import time

from .details import details_line
from .files import APPEND, append
from .rank import find_rank

# The steps that a trial's `srun` starts run on several hosts, whose pids and thread ids must not be mixed up.
IS_IN_A_STEP = os.environ.get("SLURM_STEP_ID", "") not in ("", os.environ.get("TRIAGE_SLURM_STEP"))
FOLDER = os.environ["TRIAGE_STACKS"] + IS_IN_A_STEP * f"/node-{os.environ.get('SLURMD_NODENAME')}"
DUMP_SIGNAL = _signal.SIGRTMAX - 3
END_OF_DUMP = b"\nend of dump\n"
STACK_BYTES = 256 << 10
# Less than the 64 MB that glibc would reserve for the thread's heap.
ADDRESS_ROOM = 32 << 20
# A process that forks faster than this makes short-lived children, which get no thread.
FORK_BURST, FORKS_A_SECOND = 80.0, 10.0
# faulthandler stops after this many threads, and the main one comes last.
MOST_THREADS = MOST_FRAMES = 100

fork_credit, last_fork = FORK_BURST, time.monotonic()


def install() -> None:
    # It changes nothing, but raises in a subinterpreter, which could not end with our thread in it.
    _signal.set_wakeup_fd(-1)
    if IS_IN_A_STEP and not os.path.isdir(FOLDER):
        os.makedirs(FOLDER, exist_ok=True)
    os.register_at_fork(before=count_fork, after_in_child=after_fork)
    # For when the GIL is stuck. SIGURG harms no process that has lost its handler, and forks inherit it.
    faulthandler.register(_signal.SIGURG, os.open(os.path.join(FOLDER, "signalled"), APPEND, 0o600))
    start_thread()


def count_fork() -> None:
    global fork_credit, last_fork
    now = time.monotonic()
    fork_credit = max(min(fork_credit + (now - last_fork) * FORKS_A_SECOND, FORK_BURST), 0) - 1
    last_fork = now


def after_fork() -> None:
    global fork_credit
    has_credit, fork_credit = fork_credit >= 0, FORK_BURST
    try:
        if has_credit:
            start_thread()
    except Exception:
        return


def start_thread() -> None:
    """The thread takes almost no address space, since the script may cap that."""
    ready, limit = _thread.allocate_lock(), resource.getrlimit(resource.RLIMIT_AS)
    ready.acquire()
    with open("/proc/self/statm", "rb", 0) as file:
        cap = int(file.read().split()[0]) * resource.getpagesize() + ADDRESS_ROOM
    # The thread inherits this mask, so it takes no signal that is meant for the script.
    mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
    stack_bytes = _thread.stack_size(STACK_BYTES)
    try:
        if not 0 <= limit[0] < cap:
            resource.setrlimit(resource.RLIMIT_AS, (cap, limit[1]))
        _thread.start_new_thread(park, (ready,))
        ready.acquire(timeout=2)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limit)
        _thread.stack_size(stack_bytes)
        _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)


def park(ready: _thread.LockType) -> None:
    try:
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, {_signal.SIGURG})
        append(os.path.join(FOLDER, "threads"), b"%d %d\n" % (os.getpid(), _thread.get_native_id()))
    except Exception:
        return
    finally:
        ready.release()
    while True:
        _signal.sigwait({DUMP_SIGNAL})
        try:
            if is_last_thread():
                return
            with open(os.path.join(FOLDER, str(os.getpid())), "ab", buffering=0) as file:
                if len(os.listdir("/proc/self/task")) > MOST_THREADS:
                    file.write(dump_of_all_threads())
                else:
                    faulthandler.dump_traceback(file)
                file.write(rank_line() + details_line() + END_OF_DUMP)
        except Exception:
            continue


def dump_of_all_threads() -> bytes:
    """In faulthandler's format and order."""
    lines = []
    for thread, innermost in sys._current_frames().items():
        lines.append(f"\nThread {thread:#018x} (most recent call first):")
        frame = innermost
        for _ in range(MOST_FRAMES):
            code = frame.f_code
            lines.append(f'  File "{code.co_filename}", line {frame.f_lineno or "???"} in {code.co_name}')
            if frame.f_back is None:
                break
            frame = frame.f_back
    return "\n".join(lines).encode("ascii", "backslashreplace") + b"\n"


def rank_line() -> bytes:
    rank = find_rank()
    return b"" if rank is None else b"\nrank %d" % rank


def is_last_thread() -> bool:
    """After `pthread_exit` in the main thread, only this one would keep the process alive."""
    with open("/proc/self/stat", "rb", 0) as file:
        fields = file.read().rpartition(b")")[2].split()
    return fields[0] == b"Z" and fields[17] == b"2"
