"""`triage shrink`: finds the smallest setting that still fails."""

from triage.model.options import VARYING, Option
from triage.model.search_table import SearchCommand

_TESTS = "find the fewest earlier tests that a failing or hanging pytest test needs"
COMMAND = SearchCommand(
    "find the smallest setting that still fails",
    """triage shrink --vary batch=1..64 --vary fused=,--fused -- python repro.py --batch {batch} {fused}
  triage shrink --tests -- pytest tests/

values:
  List the simplest first. The last of each, together, must fail. A..B is a range of integers,
  and A..B:STEP one in steps.""",
    options=(Option("tests", VARYING, "switch", _TESTS, label="Earlier tests", only="shrink"),),
    form_help={"vary": "values from the simplest to the one that fails, such as batch=1..64 fused=,--fused"},
)
