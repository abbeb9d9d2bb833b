"""`triage shrink`: finds the smallest setting that still fails."""

from triage.model.search_table import SearchCommand

COMMAND = SearchCommand(
    "find the smallest setting that still fails",
    """triage shrink --vary batch=1..64 --vary fused=,--fused -- python repro.py --batch {batch} {fused}

values:
  List the simplest first. The last of each, together, must fail. A..B is a range of integers,
  and A..B:STEP one in steps.""",
    form_help={"vary": "values from the simplest to the one that fails, such as batch=1..64 fused=,--fused"},
)
