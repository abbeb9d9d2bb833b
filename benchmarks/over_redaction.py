"""How much redaction replaces in text that has no secret: installed sources, and ML command lines.

    python benchmarks/over_redaction.py [--sample FILES] [FOLDER ...]

The folders default to those that hold this project's dependencies. It prints each line that changed.
The exit status is 1 when a Python file no longer compiles, or when a command line changed.
"""

from __future__ import annotations

import argparse
import random
import shlex
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy

from triage.report.redaction.redactor import Redactor
from triage.report.redaction.shapes import shape_finders

COMMANDS = Path(__file__).parents[1] / "tests/fixtures/ml-commands.txt"


def compiles(source: bytes) -> bool:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(source, "source", "exec")
    except (SyntaxError, ValueError):
        return False
    return True


def changed_lines(before: bytes, after: bytes) -> Iterator[str]:
    kept = set(after.splitlines())
    return (line.strip().decode(errors="replace") for line in before.splitlines() if line not in kept)


def check_sources(paths: Sequence[Path]) -> bool:
    redactor, broken, lines = Redactor(shape_finders()), 0, 0
    for path in paths:
        before = path.read_bytes()
        after = b"".join(redactor.stream([before], "python"))
        lines += before.count(b"\n")
        if after != before:
            for line in changed_lines(before, after):
                print(f"{path.parent.name}/{path.name}: {line[:140]}")
            if compiles(before) and not compiles(after):
                broken += 1
                print(f"{path} no longer compiles")
    print(f"{len(paths)} files, {lines} lines: {redactor.counts.total()} values replaced, {broken} broken")
    return not broken


def check_commands() -> bool:
    commands = [tuple(shlex.split(line)) for line in COMMANDS.read_text().splitlines()]
    changed = [after for words in commands if (after := Redactor(shape_finders()).command(words)) != words]
    for words in changed:
        print(shlex.join(words))
    print(f"{len(commands)} command lines: {len(changed)} changed")
    return not changed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", type=Path, default=[Path(numpy.__file__).parents[1]])
    parser.add_argument("--sample", type=int, metavar="FILES", help="only this many, chosen with a seed")
    options = parser.parse_args()
    paths = sorted(path for folder in options.folders for path in folder.rglob("*.py") if path.is_file())
    if options.sample:
        paths = random.Random(0).sample(paths, min(options.sample, len(paths)))
    return 0 if all([check_sources(paths), check_commands()]) else 1


if __name__ == "__main__":
    sys.exit(main())
