"""Python stacks, and the parser of faulthandler's text for Python 3.10 to 3.14."""

import re
from dataclasses import dataclass, field
from typing import Literal

from triage.text.margins import Line, lines_by_rank

# The package that parks our thread in the child.
AGENT_FOLDER = "_triage_agent"
# Its subfolders stand between the script and each op, and are left out of stacks. Format 1 had only one.
_OP_LOG = re.compile(rf"{AGENT_FOLDER}/\w+/|_triage_ops/")

_HEADER = re.compile(r"(Timeout \([\d:.]+(?: days?, [\d:.]+)?\)!|Fatal Python error: .*)$")
_THREAD = re.compile(
    r"(?:(?:Thread|(Current thread)) (0x[0-9a-f]+)(?: \[(.*)\])?|Stack) \(most recent call first\):$"
)
_FRAME = re.compile(r'  File "(.*)", line (\d{1,9}|\?\?\?) in (.*)$')
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5}|0010[0-9a-f]{4}))")
_LIBRARY = re.compile(
    r"/(?:site|dist)-packages/(?!triage/repros/)|/lib(?:64)?/python\d[\d.]*t?/(?!site-)|^<frozen "
    # Both frameworks are often run from a checkout, and every call would else seem stuck in their wrappers.
    r"|/ttnn/ttnn/|/ttnn(?:/__init__|/decorators)?\.py$|/pytorch/torch/"
    rf"|{_OP_LOG.pattern}"
    # py-spy shortens paths.
    r"|^(?:torch|threading|multiprocessing|selectors|queue|asyncio|concurrent|subprocess|filelock)(?:/|\.py$)"
)
_SYSTEM_SOURCE = re.compile(
    r"^/usr/(?!src/app|local/src)|^/opt/rh/|/(?:site|dist)-packages/|/pytorch/|/tt_metal/|/ttnn/cpp/"
    # glibc's and libstdc++'s debug information has paths relative to their build folders.
    r"|(?:^|/)(?:sysdeps|nptl|csu|glibc[^/]*|libstdc\+\+-v3)/|/include/c\+\+/"
    # conda's packages keep their debug information, which names the folders that they were built in.
    r"|^/usr/local/src/conda/|/feedstock_root/|^/croot/"
)
# libffi is how ctypes makes its calls.
_INTERPRETER = re.compile(r"/(?:lib)?python[\d.]*[a-z]?(?:\.so[\d.]*)?$|/lib-dynload/|/libffi[^/]*$")
_SYSTEM_LIBRARY = re.compile(
    r"^/(?:usr/)?lib|/(?:site|dist)-packages/|\bld-linux|\b_ctypes\."
    r"|\blib(?:c|m|rt|pthread|stdc\+\+|gcc_s|gomp|ffi|python|cuda(?:rt)?|nccl|torch\w*|c10\w*|tt_metal)[-.\d]"
)
_IDLE = re.compile(
    r"(?:^|/)(?:threading\.py:wait|selectors\.py:select|futures/thread\.py:_worker|socket\.py:accept"
    r"|multiprocessing/(?:connection\.py:_recv|pool\.py:(?:_handle_tasks|worker)))$"
)
_MOST_FRAMES = 100
# faulthandler stops here, counting the agent's, and the main thread would come last.
_MOST_THREADS = 100


@dataclass(frozen=True)
class Frame:
    file: str
    line: int | None
    function: str
    source: str | None = None

    @property
    def own(self) -> bool:
        """Whether this is the user's code rather than a library's."""
        return _LIBRARY.search(self.file) is None

    @property
    def location(self) -> str:
        return f"{self.file.rpartition('/')[2]}:{'?' if self.line is None else self.line}"


@dataclass(frozen=True)
class NativeFrame:
    function: str | None
    file: str | None = None
    line: int | None = None
    library: str | None = None

    @property
    def own(self) -> bool:
        """Whether this is a line of the user's C or C++."""
        has_line = self.file is not None and self.line is not None
        return has_line and not self.is_system

    @property
    def is_interpreter(self) -> bool:
        return _INTERPRETER.search(self.library or "") is not None

    @property
    def is_system(self) -> bool:
        found = _SYSTEM_SOURCE.search(self.file or "") or _SYSTEM_LIBRARY.search(self.library or "")
        return bool(found) or self.is_interpreter

    @property
    def location(self) -> str:
        return self.as_frame().location if self.file else (self.library or "?").rpartition("/")[2]

    def as_frame(self) -> Frame:
        return Frame(self.file or self.library or "?", self.line, self.function or "?")


@dataclass(frozen=True)
class ThreadStack:
    # Innermost first.
    frames: tuple[Frame, ...]
    id: str | None = None
    name: str | None = None
    main: bool = False
    truncated: bool = False
    # Innermost first: what the innermost Python frame has called, or all of a thread that has none.
    native_frames: tuple[NativeFrame, ...] = ()
    # An asyncio task, which may wait for other tasks, or have died of an exception that nobody has seen.
    is_task: bool = False
    awaits_tasks: bool = False
    error: str | None = None

    @property
    def is_agent(self) -> bool:
        return bool(self.frames) and AGENT_FOLDER in self.frames[-1].file

    @property
    def live_frames(self) -> tuple[Frame, ...]:
        """Without those that a child of multiprocessing has from its parent, and never returns to."""
        for position, frame in enumerate(self.frames):
            if frame.function == "_bootstrap" and frame.file.endswith("multiprocessing/process.py"):
                return self.frames[: position + 1]
        return self.frames

    @property
    def own_frame(self) -> Frame | None:
        return next((frame for frame in self.live_frames if frame.own), None)

    @property
    def own_native_frame(self) -> NativeFrame | None:
        return next((frame for frame in self.native_frames if frame.own), None)

    @property
    def is_idle(self) -> bool:
        """Whether it waits for work, or is one of a native library's own threads."""
        if self.main or self.own_native_frame:
            return False
        if self.is_task:
            return self.own_frame is None and self.error is None
        if not self.frames:
            return all(frame.is_system or not frame.function for frame in self.native_frames)
        return _IDLE.search(f"{self.frames[0].file}:{self.frames[0].function}") is not None


@dataclass(frozen=True)
class Stack:
    """One process's threads, the one that matters first: the crashed or stuck one, else the main one."""

    threads: tuple[ThreadStack, ...]
    pid: int | None = None
    # "output" is a dump that the repro printed itself.
    method: Literal["agent", "py-spy", "gdb", "eu-stack", "output"] = "output"
    header: str | None = None
    raw: str = ""
    rank: str | None = None
    # The Slurm node that it was taken on. None for the recorder's own look.
    host: str | None = None

    @property
    def place(self) -> Frame | None:
        """Where it is: the user's own innermost frame, else the innermost of all."""
        threads = [each for each in self.threads if not each.is_idle] if self.lacks_main else self.threads
        own = (thread.own_frame for thread in threads)
        innermost = (thread.frames[0] for thread in threads if thread.frames)
        return next(filter(None, own), None) or next(innermost, None) or self._native_place

    @property
    def _native_place(self) -> Frame | None:
        """Without debug information, a function of the program is the best there is."""
        frames = [frame for thread in self.threads for frame in thread.native_frames if frame.function]
        best = min(frames, key=lambda frame: (not frame.own, frame.is_system), default=None)
        return best.as_frame() if best else None

    @property
    def lacks_main(self) -> bool:
        return len(self.threads) >= _MOST_THREADS - 1 and not any(thread.main for thread in self.threads)

    @property
    def fatal(self) -> bool:
        return (self.header or "").startswith("Fatal")


@dataclass
class _Thread:
    id: str | None
    name: str | None
    current: bool
    frames: list[Frame] = field(default_factory=list)
    truncated: bool = False


@dataclass
class _Dump:
    first_line: int
    header: str | None
    lines: list[str] = field(default_factory=list)
    threads: list[_Thread] = field(default_factory=list)
    main_left_out: bool = False


def parse_dumps(text: str) -> list[Stack]:
    """Every dump in `text`, in order. Other output may lie before, between and inside them."""
    dumps = [dump for lines in lines_by_rank(text).values() for dump in _dumps_in(lines) if dump.threads]
    return [_finished(dump) for dump in sorted(dumps, key=lambda dump: dump.first_line)]


def _dumps_in(lines: list[Line]) -> list[_Dump]:
    dumps: list[_Dump] = []
    foreign_lines = 0
    for number, line in lines:
        if header := _HEADER.search(line):
            dumps.append(_Dump(number, header[1], [header[1]]))
        elif thread := _THREAD.search(line):
            if not dumps or not _continues(dumps[-1], thread[2], foreign_lines):
                dumps.append(_Dump(number, None))
            dumps[-1].threads.append(_Thread(thread[2], thread[3], current=bool(thread[1])))
            dumps[-1].lines.append(thread[0])
        elif not dumps or not _add_line(dumps[-1], line, foreign_lines):
            foreign_lines += 1
            continue
        foreign_lines = 0
    return dumps


def _continues(dump: _Dump, thread_id: str | None, foreign_lines: int) -> bool:
    """A signal's dump has no header and none has an end marker: a blank line joins threads."""
    if not dump.threads:
        return True
    return (
        not foreign_lines and dump.lines[-1] == "" and all(thread.id != thread_id for thread in dump.threads)
    )


def _add_line(dump: _Dump, line: str, foreign_lines: int) -> bool:
    frame = _FRAME.search(line)
    if frame and dump.threads:
        number = int(frame[2]) if frame[2].isdigit() else None
        dump.threads[-1].frames.append(Frame(_unescaped(frame[1]), number, _unescaped(frame[3])))
    elif foreign_lines or (
        line and not line.startswith(("  ", "...", "Current thread's", "Extension modules"))
    ):
        return False
    elif line == "  ..." and dump.threads:
        dump.threads[-1].truncated = True
    elif line == "...":
        dump.main_left_out = True
    dump.lines.append(line)
    return True


def _unescaped(name: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1] or found[2] or found[3], 16)), name)


def _finished(dump: _Dump) -> Stack:
    fatal = (dump.header or "").startswith("Fatal")
    main = None if dump.main_left_out else dump.threads[-1]
    shown = list(reversed(dump.threads))
    shown.sort(key=lambda thread: not (fatal and thread.current))
    threads = tuple(
        ThreadStack(
            tuple(frame for frame in thread.frames if not _OP_LOG.search(frame.file)),
            thread.id,
            thread.name,
            main=thread is main,
            # 3.13 and later stop at the limit with no marker.
            truncated=thread.truncated or len(thread.frames) >= _MOST_FRAMES,
        )
        for thread in shown
    )
    return Stack(
        tuple(thread for thread in threads if not thread.is_agent),
        header=dump.header,
        raw="\n".join(dump.lines).rstrip(),
    )
