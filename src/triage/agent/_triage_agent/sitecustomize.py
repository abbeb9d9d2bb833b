"""Loaded into every Python process of a trial. It parks one thread that dumps all stacks when signalled.

Only that thread is ever signalled, so no call that the script is blocked in returns early.
This runs under the repro's interpreter: it imports nothing of triage, and must never raise.
"""

import _thread
import faulthandler
import os
import signal
import sys

# The recorder's half of this protocol is in recorder/evidence/agent_dump.py.
DUMP_SIGNAL = signal.SIGRTMAX - 3
END_OF_DUMP = b"\nend of dump\n"


def park(path: str, descriptor: int, ready: _thread.LockType) -> None:
    try:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGURG})
        os.write(descriptor, b"%d %d\n" % (_thread.get_native_id(), descriptor))
    except OSError:
        return
    finally:
        ready.release()
    while True:
        signal.sigwait({DUMP_SIGNAL})
        try:
            # Opened afresh, as the script may have closed our descriptor and reused its number.
            with open(path, "ab", buffering=0) as file:
                faulthandler.dump_traceback(file)
                file.write(END_OF_DUMP)
        except OSError:
            continue


def arm() -> None:
    try:
        path = os.path.join(os.environ["TRIAGE_STACKS"], str(os.getpid()))
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        # For when the GIL is stuck. SIGURG harms no process that has lost its handler.
        faulthandler.register(signal.SIGURG, descriptor)
        ready = _thread.allocate_lock()
        ready.acquire()
        # The thread inherits this mask, so it takes no signal that is meant for the script.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            _thread.start_new_thread(park, (path, descriptor, ready))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        ready.acquire(timeout=2)
    except Exception:
        return


def run_the_next_sitecustomize() -> None:
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


arm()
os.register_at_fork(after_in_child=arm)
run_the_next_sitecustomize()
