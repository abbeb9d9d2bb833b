"""`triage diff`: finds where a port leaves its reference."""

from triage.model.options import FILE_ONLY, Option
from triage.model.search_table import SearchCommand

SIDES = REFERENCE, PORT = "reference", "port"
_SIDE = "a script, a quoted command, or a session or bundle recorded with --ops values"
COMMAND = SearchCommand(
    "find the op at which a port's numbers leave those of its reference",
    "triage diff reference.py 'python port.py --layers 2'",
    operands=tuple(
        Option(side, FILE_ONLY, "text", _SIDE, side.upper(), side.capitalize(), f"{side}.py", only="diff")
        for side in SIDES
    ),
    takes_repro=False,
    statuses="0 the port agrees within its number formats, 1 it leaves the reference, 125 it cannot tell",
)
