"""Where in the user's code an op was called."""

from __future__ import annotations

import os
import sys
from types import FrameType
from typing import NamedTuple


class OpPlace(NamedTuple):
    file: str | None = None
    line: int | None = None
    module: str | None = None
    backward: bool = False
    # For a backward op, the name of its forward op.
    forward: str | None = None
    # The function of a library, such as transformers, that called it.
    function: str | None = None


NOWHERE = OpPlace()
OWN, LIBRARY, PLUMBING = range(3)
AGENT = os.path.dirname(os.path.dirname(__file__)) + "/"
STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
LAUNCHERS = os.path.dirname(sys.executable) + "/"
# What multiprocessing starts with -c, as it does by default from Python 3.14 on, is not the user's.
TYPED_CODE = (
    () if "from multiprocessing." in "".join(getattr(sys, "orig_argv", ())) else ("<string>", "<stdin>")
)


class FileKinds(dict):  # type: ignore[type-arg]
    """A framework's folder must be named, since it may be a checkout that looks like the user's."""

    frameworks: tuple[str, ...] = ()

    def __missing__(self, path: str) -> int:
        if path.startswith((AGENT, *self.frameworks)):
            kind = PLUMBING
        elif "-packages/" in path and "-packages/triage/repros/" not in path:
            kind = LIBRARY
        elif path.startswith((STANDARD_LIBRARY, LAUNCHERS, "<")) and path not in TYPED_CODE:
            kind = PLUMBING
        else:
            kind = OWN
        self[path] = kind
        return kind

    def add_framework(self, file: str) -> None:
        self.frameworks += (os.path.dirname(file) + "/",)
        self.clear()


file_kinds = FileKinds()


def user_frame(innermost: FrameType | None) -> FrameType | None:
    """The innermost frame of the user's own code or, if there is none, of a library."""
    for wanted in (OWN, LIBRARY):
        frame = innermost
        while frame is not None:
            if file_kinds[frame.f_code.co_filename] == wanted:
                return frame
            frame = frame.f_back
    return None


def user_line(innermost: FrameType | None) -> OpPlace:
    frame = user_frame(innermost)
    return OpPlace(frame.f_code.co_filename, frame.f_lineno) if frame else NOWHERE
