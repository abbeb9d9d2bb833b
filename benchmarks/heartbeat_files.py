"""Seeded files of native heartbeats, about 62 bytes a line."""

from __future__ import annotations

import os
import random
import time
from collections.abc import Iterator

_START = 1798174719.0
_DIGEST = "9f3a61c07be2d458"


def write_heartbeats(
    path: str | os.PathLike[str],
    lines: int,
    junk: float = 0.0,
    digest_every: int = 100,
    distinct: bool = False,
) -> None:
    """`lines` iterations. A share `junk` of them is followed by a log line or a broken record.

    With `distinct`, no two digests are equal.
    """
    with open(path, "w", encoding="ascii") as file:
        file.writelines(_lines(lines, junk, digest_every, distinct))


def _lines(count: int, junk: float, digest_every: int, distinct: bool) -> Iterator[str]:
    rng = random.Random(0)
    now = _START
    for i in range(count):
        ms = round(rng.gauss(12.3, 0.4) * (3 if rng.random() < 0.001 else 1), 2)
        now += ms / 1000
        digest = ""
        if i % digest_every == 0:
            digest = f' "digest": "{rng.getrandbits(64):016x}",' if distinct else f' "digest": "{_DIGEST}",'
        line = f'{{"ev": "iter", "i": {i}, "ms": {ms},{digest} "t": {round(now, 3)}}}\n'
        yield line
        if junk and rng.random() < junk:
            chatter = f"2026-12-25 04:58:41.388 | info | Metal | cache has {i} entries (program.cpp:88)"
            yield (chatter if rng.random() < 0.5 else line[: rng.randrange(2, len(line) - 2)]) + "\n"


# Each with the one regular expression that a loop would read it by.
PLAIN_LINES = {
    "short": ("Iteration {i}: {ms:.2f} ms", r"Iteration (\d+): ([\d.]+) ms"),
    "training": (
        "step {i} | loss {loss:.4f} | lr 3.0e-04 | dt: {ms:.2f}ms | tokens {tokens}",
        r"step (\d+) \|.* dt: ([\d.]+)ms",
    ),
    "logged": (
        "2026-12-25 {clock} INFO train.py:88 step={i} loss={loss} step_time_ms={ms:.2f}",
        r"step=(\d+) .* step_time_ms=([\d.]+)",
    ),
}


def write_plain_lines(path: str | os.PathLike[str], template: str, lines: int) -> None:
    rng, now = random.Random(0), 0.0
    with open(path, "w", encoding="ascii") as file:
        for i in range(lines):
            ms = rng.gauss(12.3, 1.5) * (9 if rng.random() < 0.001 else 1)
            now += ms / 1000
            clock = time.strftime("%H:%M:%S", time.gmtime(now)) + f",{int(now % 1 * 1000):03d}"
            print(
                template.format(i=i, ms=ms, loss=rng.uniform(1, 12), tokens=4096 * i, clock=clock), file=file
            )
