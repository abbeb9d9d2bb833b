"""The signs and phrases that the console and the report both use, so that the two cannot disagree."""

from collections.abc import Iterator

from triage.analysis.cards.table import CardSummary
from triage.analysis.stacks.folding import StackGroup, ThreadGroup
from triage.analysis.stats.proportions import Rate
from triage.model.evidence import Evidence, Kernel, ProcessState
from triage.model.plan import Plan
from triage.model.stacks import ThreadStack
from triage.session.model import Session, Trial, Worker
from triage.text.humanize import capitalised, listed
from triage.text.sanitize import one_line

# A fact that could not be read, and a value that one session of a comparison does not have.
UNKNOWN, ABSENT = "unknown", "(none)"
# Of more arms or cards than this, those that failed are shown, and the rest counted.
MOST_LEADING = 8
# By `verdict_word`.
SIGNS = {
    "pass": "✓",
    "hang": "✗",
    "mismatch": "≠",
    "crash": "!",
    "error": "E",
    "setup": "○",
    "stopped": "□",
    "interrupted": "?",
    "no verdict": "–",
    "running": "◐",
    "waiting": "◌",
    "STALLED": "▲",
}
_WAIT_WORDS = {
    "hold": "HELD",
    "reset": "RESET",
    "device": "waiting",
    "pause": "idle",
    "hook": "hook",
    "stopping": "stopping",
}


def verdict_word(trial: Trial) -> str:
    """Or its state, until it ends."""
    if trial.end:
        return trial.verdict or "no verdict"
    if stall := trial.open_stall:
        return "waiting" if stall.flagged.waiting else "STALLED"
    return "running"


def verdict_sign(trial: Trial) -> str:
    return SIGNS[verdict_word(trial)]


def worker_state(worker: Worker, session: Session) -> str:
    """One word. During a trial it is `running`, `waiting` or `STALLED`, as for the trial."""
    if worker.end:
        return "retired" if worker.is_retired else worker.end.why
    if session.state not in ("recording", "snapshot"):
        return "lost"
    if worker.start is None:
        return "queued"
    if wait := session.waits.get(worker.number):
        return _WAIT_WORDS[wait.why]
    trial = session.trial(worker.trial) if worker.trial else None
    return verdict_word(trial) if trial and trial.end is None else "idle"


def plan_title(plan: Plan) -> str:
    return f"{plan.name} (simulated)" if plan.simulated else plan.name


def rate_text(rate: Rate) -> str:
    return f"{rate.failed} of {rate.valid}" if rate.valid else "no valid trial"


def card_remark(card: CardSummary) -> str:
    return ", ".join(
        word for word, applies in (("odd one out", card.odd), ("retired", card.retired)) if applies
    )


def activity_text(process: ProcessState) -> str:
    where = f" in {process.waits_in}" if process.waits_in else ""
    return f"{process.activity}{where}, {process.cpu_percent:.0f}% CPU"


def thread_name(thread: ThreadStack) -> str:
    if thread.is_task:
        return f"task {thread.name}" + (f", which died of {thread.error}" if thread.error else "")
    return "main thread" if thread.main else f"thread {thread.name or thread.id or ''}".rstrip()


def variables_text(evidence: Evidence) -> str:
    return one_line(", ".join(f"{name}={value}" for name, value in evidence.variables.items()), 400)


def thread_group_name(group: ThreadGroup) -> str:
    return thread_name(group.thread) if group.count == 1 else f"{group.count} threads with this stack"


def group_name(group: StackGroup, evidence: Evidence) -> str:
    """Such as `rank 1, pid 4242, the culprit`."""
    pid, is_traceback = group.stack.pid, group.stack.header and not group.stack.raw
    names = [
        group.name,
        "" if pid is not None else "the traceback" if is_traceback else "the repro's own dump",
        f"pid {pid}" if pid and group.count == 1 and "pid" not in group.name else "",
        "the culprit" if pid and pid == evidence.culprit else "",
    ]
    return ", ".join(filter(None, names))


def bystander_text(group: StackGroup) -> str:
    place = group.stack.place
    return f"Only waiting: {group.name}" + (f", at {place.location} in {place.function}" if place else "")


def kernel_line(kernel: Kernel) -> str:
    where = f" at {kernel.location}" if kernel.location else ""
    return "; ".join([kernel.name + where, *(f"{key} {value}" for key, value in kernel.details.items())])


def thread_lines(thread: ThreadStack) -> Iterator[str]:
    yield f"{capitalised(thread_name(thread))}:"
    for frame in thread.frames:
        yield f'  File "{frame.file}", line {frame.line or "?"} in {frame.function}'
        if frame.source:
            yield f"    {frame.source.strip()}"
    if thread.truncated:
        yield "  ..."


def patch_lines(session: Session) -> list[str]:
    """Return a sentence on whose local changes the bundle holds, if it holds any."""
    patches = (ran for ran in session.provenances.values() if ran.changes and ran.changes.stored)
    names = sorted({name for ran in patches for name in ran.patched})
    return [one_line(f"The bundle holds your local changes to {listed(names, 20)}.", 2000)] if names else []
