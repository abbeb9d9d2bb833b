"""A trial that ended by itself and badly: it never got going, or it failed."""

import re
from dataclasses import replace

from triage.analysis.output import tests
from triage.analysis.output.exceptions import Raised, cause_in, last_telling_line
from triage.analysis.output.trouble import TROUBLE, most_telling
from triage.analysis.verdicts.crashes import death_of
from triage.analysis.verdicts.ending import Ending
from triage.analysis.verdicts.hangs import reported_hang, waiting_text
from triage.analysis.verdicts.wording import Fault, after_progress, at_frame, fault
from triage.devices.messages import MessageKind
from triage.model.failure import Failure, split_exception
from triage.model.heartbeats import Heartbeats
from triage.model.stacks import Stack, ThreadStack

_NOT_INSTALLED = re.compile(
    r"No module named|(?:^|: |- )ImportError|can't open file|error while loading shared libraries"
)
_CANNOT_EXECUTE = (126, 127)
# argparse, click and absl.
_BAD_USAGE = re.compile(
    r"^\S+( \S+)?: error: |^Error: (?:No such option|Invalid value|Missing)|Flags parsing error"
)
_USAGE_STATUS = 2


def setup_reason(ending: Ending) -> str | None:
    if ending.missed_lock:
        return f"it did not get {ending.missed_lock}"
    if ending.stall and ending.stall.waiting:
        return f"{waiting_text(ending.stall.waiting)}: {ending.stall.waiting}"
    if ending.has_iterated or ending.signals_sent:
        return None
    if not ending.tests.has_run and (summary := tests.pytest_ran_nothing(ending.stdout)):
        return f"nothing ran: pytest says {summary}"
    if ending.exit_code == 0 or death_of(ending):
        return None
    kinds: tuple[MessageKind, ...] = ("no-device", "setup", "dirty", "timeout")
    known = next((ending.messages[kind] for kind in kinds if kind in ending.messages), None)
    if known and not reported_hang(ending):
        return known
    said = _cause(ending) or ""
    if _NOT_INSTALLED.search(said) or (ending.exit_code == _USAGE_STATUS and _BAD_USAGE.search(said)):
        return said
    # An exception of the script's own is its failure, however early it comes.
    never_began = (ending.sends_heartbeats and not _exception(ending)) or ending.exit_code in _CANNOT_EXECUTE
    if (
        never_began
        and ending.sent_heartbeats is False
        and ending.messages.keys().isdisjoint(("hang", "test-timeout"))
    ):
        return f"exit {ending.exit_code} before the first heartbeat" + (f": {said}" if said else "")
    return None


def _exception(ending: Ending) -> Raised | None:
    """Returns the exception that is the cause, which a logger may have sent to stdout."""
    raised = ending.exception
    raised = raised if raised and not raised.is_wrapper else cause_in(ending.stdout)
    return raised if raised and not raised.is_wrapper else None


def _cause(ending: Ending) -> str | None:
    """Returns a test runner's failure, else an exception, else the most telling line."""
    if failure := _failed_test(ending):
        return failure
    if raised := _exception(ending):
        return raised.whole
    if (quote := most_telling(ending.after_progress, ending.before_silence)) and quote.weight >= TROUBLE:
        return quote.text
    # A rank that called sys.exit has no traceback, and its own last line precedes the launcher's.
    stderr = ending.stderr.partition(ending.job_failure)[0] if ending.job_failure else ending.stderr
    wrapper = ending.exception
    is_telling = wrapper is not None and not wrapper.message.endswith(":")
    return str(wrapper) if is_telling else last_telling_line(stderr, ending.stdout) or ending.job_failure


def error_stack(ending: Ending) -> Stack | None:
    """Return the traceback of a failed test, or of the exception that ended the trial."""
    if ending.tests.failed or not ((raised := _exception(ending)) and raised.frames):
        return ending.tests.stack(ending.tests.failed)
    return Stack((ThreadStack(raised.frames, main=True),), header=raised.message, rank=raised.rank)


def _failed_test(ending: Ending) -> str | None:
    if (result := ending.tests.result(ending.tests.failed)) and result.said:
        return f"FAILED {result.id} - {result.said}"
    if failure := tests.pytest_failure(ending.stdout):
        return f"FAILED {ending.tests.failed or failure[0]}" + (f" - {failure[1]}" if failure[1] else "")
    error = tests.pytest_error(ending.stdout)
    if ending.tests.failed:
        return f"FAILED {ending.tests.failed}" + (f" - {error}" if error else "")
    return error


def error_of(ending: Ending) -> Fault | None:
    """A bare log has no exit status, but may show a failure or the code that `done` gave."""
    status, raised, said = ending.exit_code, _exception(ending), _cause(ending)
    if status is None and not (_failed_test(ending) or ending.exception or ending.job_failure):
        code = _code_at_done(ending.heartbeats)
        return fault("error", f"done with rc {code}" if code else None)
    if status == 0:
        return None
    failure = Failure("error", message=said, exit_code=status)
    if raised and said == raised.whole:
        kind, message = split_exception(raised.message)
        failure = replace(
            failure, type=kind, message=message, frame=raised.place, rank=raised.rank, process=raised.process
        )
    elif (result := ending.tests.result(ending.tests.failed)) and result.said:
        failure = replace(failure, type=result.type, message=result.message, frame=result.frame)
    elif test := tests.pytest_failure(ending.stdout):
        kind, message = split_exception(test[1])
        failure = replace(failure, type=kind, message=message)
    ended = f"exit {status}"
    if status is None:
        ended = f"the log ends in {'an exception' if raised and not _failed_test(ending) else 'a failure'}"
    hints = "; its standard input is /dev/null" if failure.type == "EOFError" else ""
    if ending.needs_one_thread:
        hints += "; unshare and setns can fail beside triage's stack thread, so try --no-stacks"
    quoted = f": {said}" if said else ""
    # Python exits with 1 after any exception, so that status says nothing.
    text = said if said and status in (1, None) else ended + quoted
    reason = ended + after_progress(ending) + quoted + at_frame(failure.frame) + hints
    return Fault(reason, replace(failure, text=text + hints))


def _code_at_done(heartbeats: Heartbeats) -> object:
    return next(
        (event.fields.get("rc") for event in reversed(heartbeats.events) if event.kind == "done"), None
    )
