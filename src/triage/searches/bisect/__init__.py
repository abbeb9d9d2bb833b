"""`triage bisect`: finds the first commit that fails."""

from triage.model.options import FAILING, FILE_ONLY, Option
from triage.model.search_table import SearchCommand

_HELP = "a commit that passes, and a later one that fails"
_SLOWER = "a commit is bad if its iterations take this many times as long as the good end's"
COMMAND = SearchCommand(
    "find the first commit that fails, also if it fails only now and then",
    """triage bisect v1.2..HEAD --before make -- python repro.py

the build:
  --before runs once each time a commit is checked out. If it fails, that commit is skipped.""",
    operands=(
        Option("commits", FILE_ONLY, "text", _HELP, "GOOD..BAD", "Commits", "v1.2..HEAD", only="bisect"),
    ),
    options=(Option("slower", FAILING, "ratio", _SLOWER, "RATIO", "Slower", "1.2", only="bisect"),),
    form_help={
        "search": "find the first bad commit; it checks out each commit in place",
        "before": "the build, which runs once for each visit of a commit",
    },
)
