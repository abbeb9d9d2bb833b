"""`triage extract`: cuts a short script out of a program, which fails alone in the same way."""

from triage.model.options import FILE_ONLY, SESSION, Option
from triage.model.search_table import SearchCommand

_SOURCE = "a session in which the program failed"
_OUTPUT = "where repro.py and its data go (default: repro/ in the new session)"
COMMAND = SearchCommand(
    "cut a short script out of a failing program, and prove that it fails alone",
    "triage extract sessions/NAME -o repro",
    operands=(
        Option("source", FILE_ONLY, "text", _SOURCE, "SESSION", "Session", "sessions/NAME", only="extract"),
    ),
    options=(
        Option("output", SESSION, "text", _OUTPUT, "FOLDER", "Folder", "repro", only="extract", short="-o"),
    ),
    takes_repro=False,
)
