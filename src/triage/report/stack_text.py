"""The stacks of one moment as plain text, short enough for a bug report however many processes there are."""

from collections.abc import Iterator

from triage.analysis.stacks.folding import StackGroup, folded, idle_threads_text, stack_groups, thread_groups
from triage.model.evidence import Evidence
from triage.model.stacks import Frame, ThreadStack
from triage.report.wording import bystander_text, group_name, thread_group_name
from triage.text.humanize import capitalised, plural
from triage.text.sanitize import one_line

_MOST_LINES = 56
_SHORT_LINES = 14
_FEWEST_LINES_A_GROUP = 10
_MOST_BYSTANDERS = 4
_LONGEST_FUNCTION = 160


def stacks_text(evidence: Evidence) -> str:
    groups = stack_groups(evidence)
    bystanders = [group for group in groups if group.is_bystander][:_MOST_BYSTANDERS]
    room = _MOST_LINES - len(bystanders) - 1
    shown = [group for group in groups if not group.is_bystander][: room // _FEWEST_LINES_A_GROUP]
    lines: list[str] = []
    for position, group in enumerate(shown):
        # The first groups matter most, so the later ones are sure of only their fewest lines.
        most = room - len(lines) - _FEWEST_LINES_A_GROUP * (len(shown) - position - 1)
        lines += [*_shortened(list(_group_lines(group, evidence)), most - 1), ""]
    lines += map(bystander_text, bystanders)
    if rest := len(evidence.stacks) - sum(group.count for group in (*shown, *bystanders)):
        lines.append(f"The journal has the stacks of {plural(rest, 'more process')}.")
    return "\n".join(lines).rstrip()


def short_stack_text(evidence: Evidence) -> str:
    """The innermost frames of the process that is stuck. `stacks_text` has the rest."""
    first, *others = stack_groups(evidence)
    lines = list(_group_lines(first, evidence))
    if rest := lines[_SHORT_LINES + 1 :]:
        lines[_SHORT_LINES:] = [f"  ... {plural(len(rest) + 1, 'more line')}"]
    return "\n".join([*lines, *[bystander_text(group) for group in others if group.is_bystander][:1]])


def _shortened(lines: list[str], most: int) -> list[str]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], f"  ... the journal has {plural(len(lines) - most + 1, 'more line')}"]


def _group_lines(group: StackGroup, evidence: Evidence) -> Iterator[str]:
    stack = group.stack
    name = group_name(group, evidence)
    yield f"{capitalised(name)}, innermost frame first" + (f": {stack.header}" if stack.header else "")
    for threads in thread_groups(stack):
        yield f"{capitalised(thread_group_name(threads))}:"
        yield from _thread_lines(threads.thread)
    if idle := idle_threads_text(stack):
        yield idle


def _thread_lines(thread: ThreadStack) -> Iterator[str]:
    for position, frame in enumerate(folded(thread.live_frames)):
        yield from _frame_lines(frame)
        if position == 0:
            yield from (f"      native: {line}" for line in _native_lines(thread))
    if not thread.frames:
        yield from (f"  {line}" for line in _native_lines(thread))
    if thread.truncated:
        yield "  ..."


def _frame_lines(frame: Frame | str) -> Iterator[str]:
    if isinstance(frame, str):
        yield f"  ... {frame}"
        return
    yield f'  File "{frame.file}", line {frame.line or "?"} in {frame.function}'
    if frame.source and frame.own:
        yield f"    {frame.source.strip()}"


def _native_lines(thread: ThreadStack) -> Iterator[str]:
    for frame in folded(thread.native_frames):
        if isinstance(frame, str):
            yield f"... {frame}"
        else:
            yield f"{one_line(frame.function or '?', _LONGEST_FUNCTION)} ({frame.location})"
