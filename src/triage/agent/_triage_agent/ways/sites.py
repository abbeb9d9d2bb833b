"""Where and when a way acts, and the log of it. The recorder's half is in recorder/trial/provocation.py."""

from __future__ import annotations

import dis
import json
import linecache
import os
import re
from contextlib import suppress
from functools import lru_cache

# The script may replace those of `time` with mocks.
from time import monotonic, sleep
from types import CodeType, FrameType
from zlib import crc32

from ..files import append
from ..way_table import CONTROL, LOG, PROVOKE_VARIABLE, Site, parse_spec

SPEC = parse_spec(os.environ[PROVOKE_VARIABLE])
IS_CONTROL, SECONDS = SPEC.way == CONTROL, SPEC.amount / 1000
PATH = os.path.join(os.environ["TRIAGE_TRIAL_DIR"], LOG)
# Each line is delayed the first so many times that it runs.
ALWAYS = max(4, int(0.5 / (SECONDS or 1)))
# After that, a delay starts only in the first 5 of every 8 of its lengths, by a clock that all processes
# share. So a tight loop is at most four times as slow, and a hang beside a polling thread is still seen.
PERIOD, OPEN_PART = 8 * SECONDS, 5 * SECONDS

_hits: dict[object, int] = {}


def record(*fields: object) -> None:
    with suppress(OSError):
        append(PATH, json.dumps(fields).encode() + b"\n")


def count(key: object) -> int:
    hits = _hits[key] = _hits.get(key, 0) + 1
    return hits


def record_site(way: str, frame: FrameType, who: str = "", group: str = "") -> None:
    code, line = frame.f_code, frame.f_lineno
    path = os.path.abspath(code.co_filename)
    record("site", way, who, group, path, line, _function(code), _anchor(linecache.getline(path, line)))


def acts_at(way: str, frame: FrameType | None) -> bool:
    """Tell whether the way is to act at this frame's line. A control only notes that it could."""
    if frame is None or not frame.f_lineno:
        return way == SPEC.way and not SPEC.sites
    key = (way, frame.f_code.co_filename, frame.f_lineno)
    if IS_CONTROL and count(key) == 1:
        record_site(way, frame)
    if way != SPEC.way or frame.f_lineno not in chosen_lines(frame.f_code, frame.f_code.co_filename):
        return False
    if not SECONDS and count(key) == 1:
        record("acted", 0, 0)
    return True


def is_due(frame: FrameType | None, is_busy: bool = False) -> bool:
    """Tell whether this run of a chosen line gets a delay."""
    if not SECONDS:
        return False
    hits = count(frame and (frame.f_code.co_filename, frame.f_lineno))
    return hits <= ALWAYS or (not is_busy and monotonic() % PERIOD < OPEN_PART)


def pause() -> None:
    now = monotonic()
    record("acted", now, now + SECONDS)
    sleep(SECONDS)


@lru_cache(maxsize=4096)
def chosen_lines(code: CodeType, path: str) -> frozenset[int]:
    """Return the lines of this code that the spec names. The path tells equal code of two files apart."""
    lines = frozenset(line for _, line in dis.findlinestarts(code) if line)
    if not SPEC.sites:
        return lines
    path = os.path.abspath(path)
    return frozenset(line for site in SPEC.sites for line in _lines_of(site, _function(code), path, lines))


def _lines_of(site: Site, function: str, path: str, lines: frozenset[int]) -> frozenset[int]:
    """Follow a line by its text and its function. If it was rewritten, all of that function stands for it."""
    is_in_file = path.endswith("/" + site.file.lstrip("/"))
    if not site.anchor:
        return frozenset(line for line in lines if is_in_file and site.line <= line <= site.last)
    if not is_in_file and (function != site.function or os.path.exists(site.file)):
        return frozenset()
    source = linecache.getlines(path)
    alike = frozenset(number for number, text in enumerate(source, 1) if _anchor(text) == site.anchor)
    if not is_in_file:
        return lines & alike
    if function == site.function:
        if site.line in lines & alike:
            return frozenset([site.line])
        return lines & alike or (frozenset() if site.line in alike else lines)
    if site.line in alike or any(f"def {site.function}(" in text for text in source):
        return frozenset()
    return lines & alike if alike else lines


def _function(code: CodeType) -> str:
    return re.sub(r"\W", "", code.co_name) or "_"


def _anchor(text: str) -> str:
    """Return a checksum of a line, without its spaces, its comment and its kind of quotes."""
    bare = re.sub(r"""#[^'"]*$|[\s'"]""", "", text)
    return f"{crc32(bare.encode(errors='replace')) & 0xFFFF:04x}"


os.register_at_fork(after_in_child=_hits.clear)
