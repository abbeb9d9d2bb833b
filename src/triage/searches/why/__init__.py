"""`triage why`: follows its own next steps, from the symptom to the cause and a repro."""

from triage.model.options import LENGTH, Option
from triage.model.search_table import SearchCommand

_BUDGET = "how long it may take: seconds, or a number with m or h (default 30m)"
COMMAND = SearchCommand(
    "find the cause: run it, provoke it, name the op or rank, and cut out a repro",
    """triage why -- python train.py

It moves no checkout, runs no reset but yours, and halts no card. It offers those as next steps.""",
    options=(Option("budget", LENGTH, "text", _BUDGET, "TIME", "Budget", "30m", only="why"),),
)
