"""A trial's last output as a reader wants it: what the script itself had to say, once."""

from __future__ import annotations

import re

from triage.session.model import Trial
from triage.text.sanitize import printable

_BAR = re.compile(r"\d%\||\dit \[\d+:\d\d,")
_BAR_BEFORE_TEXT = re.compile(r"[^|]*\d%\|[^|]*\| *\S+ \[[^]]*\] *(\S.*)")
_INTERRUPTED = re.compile(r"(?m)^(?:\[\w+\]: ?)?KeyboardInterrupt\b")
TRACEBACK = "Traceback (most recent call last):"


def before_our_signals(text: str, trial: Trial, stream: str) -> str:
    """What a process prints while triage ends it says nothing about the fault."""
    end = trial.end
    if end is None:
        return text
    if count := end.lines_after_signal.get(stream):
        return "\n".join(text.removesuffix("\n").split("\n")[:-count])
    # Older sessions did not count those lines, but SIGINT leaves its mark.
    found = _INTERRUPTED.search(text) if end.verdict in ("hang", "stopped") and trial.child else None
    start = text.rfind(TRACEBACK, 0, found.start()) if found else -1
    return text if start < 0 else text[:start]


def without_redraws(text: str) -> str:
    """Printable text, with only the last drawing of each line and of each progress bar."""
    lines = [_last_drawn(line) for line in text.split("\n")]
    labels = [_bar_label(line) for line in lines]
    last = {label: position for position, label in enumerate(labels)}
    kept = []
    for position, (line, label) in enumerate(zip(lines, labels, strict=True)):
        # Nested bars move between their lines, which leaves empty ones.
        is_gap = (
            not line
            and position > 0
            and any(each is not None for each in labels[position - 1 : position + 2])
        )
        if not is_gap and (label is None or last[label] == position):
            kept.append(line)
    return "\n".join(kept)


def _last_drawn(line: str) -> str:
    drawings = (printable(each).rstrip() for each in reversed(line.split("\r")))
    last = next(filter(None, drawings), "")
    # A bar leaves its line open, so the next message is printed behind it.
    found = _BAR_BEFORE_TEXT.match(last)
    return found[1] if found else last


def _bar_label(line: str) -> str | None:
    found = _BAR.search(line)
    return re.sub(r"[\d\s]+", "", line[: found.start()]) if found else None
