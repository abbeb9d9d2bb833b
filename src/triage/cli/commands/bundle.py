"""`triage bundle`: writes a session as one zip, and tells what it changed on the way."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from triage.cli.arguments import add_options
from triage.cli.commands.report import add_privacy, privacy_of
from triage.text.errors import UserError

if TYPE_CHECKING:
    from triage.report.bundle import Bundled

HELP = "write a session as one redacted zip, for a bug report"
EXAMPLE = "triage bundle sessions/NAME -o hang.zip --redact 'project-\\w+'"

_LARGEST_MB = 80


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="a session, live or ended")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: SESSION.zip")
    parser.add_argument("--max-size", type=float, default=25, metavar="MB", help="trim to fit (default 25)")
    add_privacy(parser)
    add_options(parser, "with-data", "sessions")


def run(arguments: Namespace) -> int:
    from triage.logs.open_any import locate
    from triage.report.bundle import write_bundle
    from triage.text.sanitize import one_line

    if not 0 < arguments.max_size <= _LARGEST_MB:
        raise UserError(
            f"--max-size {arguments.max_size:g} is out of range. Give megabytes, up to {_LARGEST_MB}."
        )
    most_bytes = int(arguments.max_size * 1e6)
    folder = locate(arguments.session, arguments.sessions)
    privacy = replace(privacy_of(arguments), with_data=bool(arguments.with_data))
    bundled = write_bundle(folder, arguments.output, privacy, most_bytes)
    for line in _summary_lines(bundled, most_bytes):
        print(one_line(line, 1000), file=sys.stderr)
    print(bundled.path)
    return 0


def _summary_lines(bundled: Bundled, most_bytes: int) -> Iterator[str]:
    from triage.text.humanize import listed, plural, size

    manifest = bundled.manifest
    snapshot = ", of a session that is still recording" if manifest.live else ""
    yield f"Bundled {plural(len(manifest.members), 'file')} in {size(bundled.size)}{snapshot}."
    if bundled.size > most_bytes:
        yield f"That is over {size(most_bytes)}: the journal, the figures and the reports are never trimmed."
    yield from bundled.warnings
    yield from manifest.trimmed
    for each in manifest.replaced:
        yield f"Replaced {each.what} by {each.stand_in}, {plural(each.count, 'time')}."
    if not manifest.redacted:
        yield "Nothing was redacted. Look through it before you share it."
    elif manifest.unchecked:
        yield f"Binary, so redaction could not check in full: {listed(manifest.unchecked)}."
