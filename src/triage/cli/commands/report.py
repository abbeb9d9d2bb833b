"""`triage report`: prints what a session, a bundle or a log shows."""

from __future__ import annotations

import gc
import sys
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from triage.cli.arguments import add_options

if TYPE_CHECKING:
    from triage.report.report_data import Privacy
    from triage.session.reader import Reader

HELP = "print a redacted report of a session, a bundle or a log"
EXAMPLE = "triage report sessions/NAME --template tt-metal"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a session, a bundle, a log, or - for standard input")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="the summary JSON, in place of Markdown")
    form.add_argument("--html", action="store_true", help="one page that needs no network")
    form.add_argument(
        "--template", choices=("tt-metal", "pytorch"), help="fill the fields of that bug tracker"
    )
    add_options(parser, "junit")
    add_privacy(parser)
    add_options(parser, "map", "pattern", "sessions")


def add_privacy(parser: ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--redact", action="append", default=[], metavar="REGEX", help="also remove this")
    choice.add_argument("--no-redact", action="store_true", help="keep secrets, names and paths as they are")


def privacy_of(arguments: Namespace) -> Privacy:
    from triage.report.report_data import Privacy

    return Privacy(not arguments.no_redact, arguments.redact)


def run(arguments: Namespace) -> int:
    # Most of what this short command allocates is modules, which the collector would scan again and again.
    gc.set_threshold(100_000)
    from triage.logs.open_any import locate, open_reader

    path = locate(arguments.path, arguments.sessions)
    with closing(open_reader(path, tuple(arguments.map or ()), arguments.pattern, follow=False)) as reader:
        text = (_json if arguments.json else _prose)(reader, arguments)
        if arguments.junit:
            _write_junit(reader, arguments)
    # The page says that it is UTF-8, whatever the locale.
    sys.stdout.buffer.write(text.encode())
    return 0


def _json(reader: Reader, arguments: Namespace) -> str:
    from triage.analysis.answer.summary import summarise
    from triage.report.report_data import shown_path
    from triage.report.summary_json import summary_text

    session = reader.read_all()
    records = privacy_of(arguments).records(session, reader)
    return summary_text(summarise(records.session(session)), lambda path: shown_path(path, records.redactor))


def _write_junit(reader: Reader, arguments: Namespace) -> None:
    from triage.report.junit import write_junit
    from triage.report.report_data import gather

    write_junit(gather(reader, privacy_of(arguments)), Path(arguments.junit).expanduser())


def _prose(reader: Reader, arguments: Namespace) -> str:
    from triage.report.markdown import markdown
    from triage.report.page.layout import page
    from triage.report.report_data import gather
    from triage.report.templates import TEMPLATES, full_report

    report = gather(reader, privacy_of(arguments))
    return (
        page(report) if arguments.html else markdown(TEMPLATES.get(arguments.template, full_report)(report))
    )
