"""The one line of a run's output that says why it ended."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from triage.analysis.output.launchers import shell_death_in
from triage.analysis.output.trouble import LOG_PREFIX, NOISE
from triage.model.stacks import Frame
from triage.text.margins import Line, lines_by_rank, without_margin
from triage.text.sanitize import one_line, printable

_QUOTED = 300
_TRACEBACK = "Traceback (most recent call last):"
_EXCEPTION = re.compile(r"[A-Za-z_][\w.]*(?:Error|Exception|Interrupt|Exit)\b|[A-Za-z_][\w.]*(?:: |:$|$)")
_FRAME = re.compile(r' +File "(.+)", line (\d{1,9}), in (.+)')
_CHAINED = ("During handling of the above", "The above exception was the direct")
# A launcher's own exception only says that a child failed, and torch's that a worker did.
_WRAPPER = re.compile(
    r"[\w.]*(?:ChildFailedError|ProcessRaisedException|ProcessExitedException|CalledProcessError)\b"
    r"|[\w.]+: ['\"]?Caught \w+ in (?:DataLoader worker|pin memory thread|replica) "
)
# What a rank raises because another one has gone.
_VICTIM = re.compile(
    r"(?i)(?:closed|reset) by peer|broken pipe|remote process exited|connection was likely closed|"
    r"communicator was aborted|SignalException|KeyboardInterrupt|failed to recv"
)
_CHATTER = re.compile(r"\[?[WI]\d{3,4} |.*\| (?:DEBUG|INFO|info|debug) +\|")
_WARNING = re.compile(r"\bWARN(?:ING)?\b|^\[?W\d{4} ")
# Who raised it: as a DataLoader or `spawn` says, or by the tag that vLLM and Ray put before its lines.
_PROCESS = re.compile(
    r"Caught \w+ in (DataLoader worker) process|\(([\w .]{1,40}) pid=\d+[^)]*\)[^(]*$"
    r"|-- Process (\d+) terminated"
)
_ENDS_A_HELPER = re.compile(r"(?m)^(?:Exception in (thread) .*|Process \S+):\nTraceback")
_NUMPY_WARNING = re.compile(
    r"(?m)^(\S+):(\d{1,9}): RuntimeWarning: ((?:invalid value|divide by zero|overflow) encountered in [\w ]+)"
)
_MORE_LINES = 3
_PROGRESS = re.compile(r"(?i)\b(?:iter|step|epoch)|it/s")
_LINES_BETWEEN_RANKS = 12
_TO_ZERO = str.maketrans("123456789", "000000000")


class Raised(NamedTuple):
    message: str
    rank: str | None
    # The numbers of the traceback's first line, and of the message's.
    start: int
    end: int
    # The further lines of its message.
    rest: tuple[str, ...] = ()
    # A logger printed it as a warning.
    is_warning: bool = False
    # The role of the process that raised it, if another one passed it on.
    process: str | None = None
    # The innermost first.
    frames: tuple[Frame, ...] = ()

    @property
    def place(self) -> Frame | None:
        """The user's own innermost frame."""
        return next((frame for frame in self.frames if frame.own), None)

    @property
    def is_wrapper(self) -> bool:
        return _WRAPPER.match(self.message) is not None

    @property
    def is_victim(self) -> bool:
        return _VICTIM.search(self.message) is not None

    def __str__(self) -> str:
        who = self.process or (self.rank and f"rank {self.rank}")
        return f"{who}: {self.message}" if who else self.message

    @property
    def whole(self) -> str:
        """The exception with all lines of its message."""
        more = [line for line in self.rest if one_line(line)[: _QUOTED // 2] not in self.message]
        return one_line(" ".join([str(self), *(line for line in more if line != "info:")]), _QUOTED)


def cause_in(text: str, has_ranks: bool = False) -> Raised | None:
    """The exception that ended the run: a lone process's last, or the first among several processes."""
    by_rank = lines_by_rank(text)
    every = sorted(
        (each for rank, lines in by_rank.items() for each in _raised(rank, lines)),
        key=lambda each: each.start,
    )
    own = [each for each in every if not each.is_wrapper]
    is_job = (
        has_ranks or len(own) < len(every) or any(one.rank or one.process or one.is_victim for one in own)
    )
    if len(own) < 2 or not is_job:
        return next(reversed(own or every), None)
    tagged = {each.rank: each for each in own if each.rank is not None}
    untagged = _last_together([each for each in own if each.rank is None], by_rank.get(None, []))
    # torchrun repeats a rank's traceback in its summary, and the tagged one says which rank it was.
    last_of_each = [*sorted(tagged.values(), key=lambda each: each.start), *untagged]
    return min(last_of_each, key=lambda each: each.is_victim)


def unseen_exception(stderr: str) -> tuple[str, Raised] | None:
    """Returns the last exception that ended a thread or a child process, with the word for which it was."""
    header = next(reversed([*_ENDS_A_HELPER.finditer(stderr)]), None)
    lines = lines_by_rank(stderr[header.start() :]).get(None, []) if header else []
    raised = next(_raised(None, lines), None)
    return (header[1] or "child process", raised) if header and raised else None


def uncaught_text(stderr: str) -> str | None:
    """Tells of an exception that ended a thread, a process or a script, in a run that then exited with 0."""
    who, raised = unseen_exception(stderr) or ("script", cause_in(stderr))
    if raised is None or raised.is_warning or raised.is_victim:
        return None
    # A traceback that starts inside a function was caught there.
    if who == "script" and not (raised.frames and raised.frames[-1].function == "<module>"):
        return None
    return f"a {who} ended in {raised.message}" + (f", at {raised.place.location}" if raised.place else "")


def nan_warning(stderr: str) -> tuple[str, Frame] | None:
    """Returns NumPy's first warning of a nan, or else of an inf, with its line."""
    found = min(_NUMPY_WARNING.finditer(stderr), key=lambda match: "invalid" not in match[3], default=None)
    return found and (found[3], Frame(found[1], int(found[2]), "<module>"))


def last_telling_line(stderr: str, stdout: str) -> str | None:
    lines = (
        without_margin(line[:2000])
        for text in (stderr, stdout)
        for line in reversed(printable(text).split("\n"))
    )
    telling = (line for line in lines if line.strip() and not (NOISE.match(line) or _CHATTER.match(line)))
    return one_line(next(telling, ""), _QUOTED) or None


def _last_together(raised: list[Raised], lines: list[Line]) -> list[Raised]:
    """Untagged ranks fail one right after another. An exception that work follows was handled."""
    first = len(raised) - 1
    while first > 0:
        between = [
            text for number, text in lines if raised[first - 1].end < number < raised[first].start and text
        ]
        if not raised[first].is_victim and (
            len(between) > _LINES_BETWEEN_RANKS or any(map(_PROGRESS.search, between))
        ):
            break
        first -= 1
    return raised[max(first, 0) :]


def _raised(rank: str | None, lines: list[Line]) -> Iterator[Raised]:
    texts = [line.text for line in lines]
    for at, text in enumerate(texts):
        if text.lstrip().startswith("what():"):
            yield Raised(message_of(texts[at : at + 3]), rank, lines[at].number, lines[at].number)
        elif text.endswith(_TRACEBACK) and (raised := _traceback_at(at, rank, lines, texts)):
            yield raised


def _traceback_at(at: int, rank: str | None, lines: list[Line], texts: list[str]) -> Raised | None:
    """None if Python ignored its exception, or another one is chained to it."""
    prefix = texts[at].removesuffix(_TRACEBACK)
    following = _without_prefix(texts[at + 1 : at + 1000], prefix)
    flush = [row for row, line in enumerate(following) if line[:1].strip() and not line.endswith(_TRACEBACK)]
    if not flush or "ignored" in texts[max(at - 1, 0)]:
        return None
    end = next((row for row in flush[:8] if _EXCEPTION.match(following[row])), flush[0])
    # A pool quotes its worker's traceback, and chains its own exception to that.
    is_of_a_pool = texts[max(at - 1, 0)] == '"""'
    if not is_of_a_pool and any(line.startswith(_CHAINED) for line in following[end + 1 : end + 4]):
        return None
    # Behind a logger's prefix, a line that lacks it is another message.
    raw = zip(following[end : end + 2 + _MORE_LINES], texts[at + 1 + end :], strict=False)
    message = [line for line, whole in raw if line != whole or not prefix] or [""]
    frames = filter(None, map(_FRAME.fullmatch, reversed(following[:end])))
    before = " ".join(texts[max(at - 1, 0) : at + 1])
    who = _PROCESS.search(before.removesuffix(_TRACEBACK))
    return Raised(
        message_of(following[end : end + 3]),
        rank,
        start=lines[at].number,
        end=lines[at + 1 + end].number,
        rest=_further_lines(message),
        is_warning=_WARNING.search(before) is not None,
        process="pool worker" if is_of_a_pool else who and (who[1] or who[2] or f"spawned process {who[3]}"),
        frames=tuple(Frame(frame[1], int(frame[2]), frame[3]) for frame in frames),
    )


def _further_lines(lines: list[str]) -> tuple[str, ...]:
    """Returns the lines that go on with the message in the first. One blank line may follow that."""
    rest: list[str] = []
    for line in lines[1:] if lines[0] != "KeyboardInterrupt" else ():
        is_other = NOISE.match(line) or LOG_PREFIX.match(line) or _CHATTER.match(line)
        if is_other or shell_death_in(line) or (rest and not line):
            break
        rest.append(line)
    # Nothing marks a message's end, so only a figure, an indent or an open sentence shows that it goes on.
    text = "".join(rest)
    goes_on = (
        lines[0].endswith((":", ",", "!")) or text.startswith((" ", "info:")) or re.search(r"\w ?[=:] ", text)
    )
    return tuple(rest) if goes_on else ()


def _without_prefix(lines: list[str], prefix: str) -> list[str]:
    """A logger may put its time and level before every line of a traceback, and torchrun indents one."""
    if prefix.lstrip().startswith("traceback :"):
        return [line.removeprefix("  ") for line in lines]
    shape, width = prefix.translate(_TO_ZERO), len(prefix)
    return [line[width:] if width and line[:width].translate(_TO_ZERO) == shape else line for line in lines]


def message_of(lines: list[str]) -> str:
    """tt-metal puts the place of the throw first, and the message after `info:`."""
    if len(lines) == 3 and lines[1] == "info:":
        return one_line(lines[2], _QUOTED)
    is_continued = lines[0].endswith(":") and not _WRAPPER.match(lines[0])
    return one_line(" ".join(lines) if is_continued else lines[0], _QUOTED)
