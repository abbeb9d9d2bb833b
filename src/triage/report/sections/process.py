"""A trial's processes, its card's readings and its hooks."""

from collections.abc import Iterator, Sequence

from triage.model.blocks import Block, Paragraph, Table, facts, table
from triage.model.evidence import ProcessState
from triage.session.model import Trial
from triage.text.humanize import duration, plural, size


def process_tree(processes: Sequence[ProcessState]) -> Table:
    rows = [
        (
            *(process.pid, process.rank, process.activity, f"{process.cpu_percent:.0f}%"),
            *(size(process.memory_bytes), process.threads, process.waits_in),
            "· " * (depth - 1) + "└ " * (depth > 0) + process.command,
        )
        for depth, process in _in_tree_order(processes)
    ]
    columns = ("Pid", "Rank", "State", "CPU", "Memory", "Threads", "Waits in", "Command")
    return table(columns, rows, optional=("Threads",))


def _in_tree_order(processes: Sequence[ProcessState]) -> Iterator[tuple[int, ProcessState]]:
    pids = {process.pid for process in processes}
    left = sorted(processes, key=lambda process: process.parent in pids)
    while left:
        branch = [(0, left.pop(0))]
        while branch:
            depth, parent = branch.pop()
            yield depth, parent
            branch += [(depth + 1, child) for child in reversed(left) if child.parent == parent.pid]
            left = [process for process in left if process.parent != parent.pid]


def readings(trial: Trial) -> Iterator[Block]:
    """Yield each device's last readings, with the range of those that changed."""
    for device, last in {poll.device: poll for poll in trial.telemetry}.items():
        polls = [poll.readings for poll in trial.telemetry if poll.device == device]
        shown = {}
        for name in dict.fromkeys(name for poll in polls for name in poll):
            values = {value for poll in polls if (value := poll.get(name)) is not None}
            spread = f" ({min(values):g} to {max(values):g})" if len(values) > 1 else ""
            shown[name] = last.shown(name) + spread
        yield Paragraph(f"Last reading of device {device}, of {plural(len(polls), 'poll')}:")
        yield facts({**shown, "problem": last.problem})


def hook_runs(trials: Sequence[Trial]) -> Iterator[Block]:
    runs = [run for trial in trials for run in trial.hooks]
    rows = [
        (
            *(run.trial, run.hook, "did not finish" if run.exit_code is None else f"exit {run.exit_code}"),
            *(duration(run.seconds), run.command, run.last_line, run.log),
        )
        for run in runs
    ]
    failing = [position for position, run in enumerate(runs) if run.exit_code != 0]
    columns = ("Trial", "Hook", "Ended", "Took", "Command", "Last line", "Output")
    yield table(columns, rows, failing, optional=("Trial", "Output"))
