"""Whether a process of the trial died of a signal, and what led to that."""

import re
import signal

from triage.analysis.output.exceptions import cause_in
from triage.analysis.output.launchers import Death, death_in, shell_death_in
from triage.analysis.stacks.members import LOADER_WORKER
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.hangs import reported_hang
from triage.analysis.verdicts.wording import Fault, after_progress, at_frame, in_test
from triage.model.failure import Failure
from triage.text.humanize import size

FATAL_SIGNALS = (
    "SIGILL",
    "SIGTRAP",
    "SIGABRT",
    "SIGBUS",
    "SIGFPE",
    "SIGKILL",
    "SIGSEGV",
    "SIGTERM",
    "SIGSYS",
)
# A shell exits with 128 plus the signal that killed its command.
_SHELL_STATUSES = {128 + getattr(signal, name): name for name in FATAL_SIGNALS}
# A launcher sends these to the other ranks once one has failed, and a user to a job that hangs.
_ENDING_SIGNALS = ("SIGKILL", "SIGTERM", "SIGINT")
# How a parent or a client trips over a process that is gone.
_OF_A_LOST_CHILD = re.compile(
    r"EOFError|Broken\w+|Connection\w*Error|Connection refused|RemoteDisconnected|queue\.Empty"
    r"|(?i:unexpectedly|abruptly|\bdied\b|\bdead\b|(?:code|status)\W*-\d)"
)
# Python ends its daemon threads by unwinding them, which C++ does not allow in a destructor.
_ABORT_AT_EXIT = re.compile(r"terminate called without an active exception\n(?:.*\n){1,4}  <no Python frame>")


def crash_of(ending: Ending, is_explained: bool) -> Fault | None:
    death, stack = death_of(ending), ending.fatal_stack
    if ending.exit_code == 0 and not is_explained and not ending.signals_sent and ending.tests.abandoned:
        text = f"pytest ended in the middle of {ending.tests.abandoned}, though the command exited with 0"
        return Fault(text, Failure("crash", frame=stack.place if stack else None, text=text))
    if ending.exit_code == 0 or (is_explained and death and death.signal in _ENDING_SIGNALS):
        return None
    # A collective's watchdog aborts the process that it has found stuck.
    if reported_hang(ending) and (death is None or death.signal == "SIGABRT"):
        return None
    if death:
        who = f"a {death.process} " if death.process else "" if death.rank is None else f"rank {death.rank} "
        text = f"{who}died of {death.signal}"
        if _SHELL_STATUSES.get(ending.exit_code or 0) == death.signal:
            text += f" (exit {ending.exit_code} from its shell)"
        text += f", {stack.header}" if stack and death.rank is not None else ""
    elif stack and stack.header:
        text = stack.header
    else:
        return None
    frame = stack.place if stack else None
    causes = list(filter(None, _causes_of_death(ending, death.signal if death else None)))
    rest = "; ".join([in_test(ending, "crash") + at_frame(frame), *causes])
    name, rank, process = death or (None, None, None)
    failure = Failure("crash", None, "; ".join(causes) or None, frame, name, rank, process, text=text + rest)
    return Fault(text + after_progress(ending) + rest, failure)


def death_of(ending: Ending) -> Death | None:
    """What our own signals led to is no finding."""
    if not ending.signals_sent and ending.signal:
        return Death(ending.signal)
    reported, raised = death_in(ending.output), ending.exception
    has_own_cause = raised is not None and not (
        _is_of_lost_loader(ending)
        or raised.is_victim
        or raised.is_wrapper
        or "killed by signal" in raised.message
    )
    if reported and not (has_own_cause and reported.signal in _ENDING_SIGNALS):
        return reported
    if _is_of_lost_loader(ending) or (raised and ending.deaths and _OF_A_LOST_CHILD.search(raised.message)):
        return ending.first_death or ending.deaths[0]
    if not ending.signals_sent and (name := _SHELL_STATUSES.get(ending.exit_code or 0)):
        return None if has_own_cause and ending.job_failure else Death(name)
    if shell := shell_death_in(ending.stderr if ending.is_log else ending.stderr[-300:]):
        return shell
    is_abort = ending.is_log and not ending.fatal_stack and "terminate called " in ending.stderr
    return Death("SIGABRT") if is_abort else None


def _is_of_lost_loader(ending: Ending) -> bool:
    """Tells whether the exception rose in a DataLoader that has lost a worker, whatever its words."""
    frames = ending.exception.frames if ending.exception else ()
    has_lost = any(death.process == LOADER_WORKER for death in ending.deaths)
    return has_lost and any(frame.file.endswith("utils/data/dataloader.py") for frame in frames)


def _causes_of_death(ending: Ending, name: str | None) -> list[str | None]:
    causes = [ending.messages.get("dirty")]
    if name == "SIGKILL":
        causes.append("the system counted an out of memory kill" if ending.out_of_memory else None)
        causes.append(f"peak memory {size(ending.peak_memory_bytes)}" if ending.peak_memory_bytes else None)
    elif name == "SIGSEGV" and _died_while_dumping(ending.stderr):
        causes.append("it came right after the script's own faulthandler dump, which may have caused it")
    elif name == "SIGABRT" and _ABORT_AT_EXIT.search(ending.stderr):
        causes.append(
            "it said `terminate called without an active exception` after its last Python frame had gone, "
            "as when a daemon thread is in C++ code at exit"
        )
    # A child may log its exception, and then its parent ends the job with a signal.
    raised = ending.exception or cause_in(ending.after_progress)
    is_effect = (
        raised and ending.deaths and (_is_of_lost_loader(ending) or _OF_A_LOST_CHILD.search(raised.message))
    )
    if raised and not (
        is_effect or raised.is_wrapper or raised.is_victim or "DataLoader worker (pid" in raised.message
    ):
        causes.append(raised.whole + at_frame(raised.place))
    return causes


def _died_while_dumping(stderr: str) -> bool:
    return bool(
        re.search(r"Timeout \(.*\)!\n(?:(?:Thread 0x|  ).*\n|\n)*(?:  .*|Thread.*)?(?:Fatal Py|\Z)", stderr)
    )
