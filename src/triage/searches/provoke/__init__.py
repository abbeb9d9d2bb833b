"""`triage provoke`: makes a rare failure frequent, and names the line that it depends on."""

from triage.model.options import FAILING, Option
from triage.model.search_table import SearchCommand

_HELP = "look only for the failure of this session, and by default run its command"
COMMAND = SearchCommand(
    "make a rare failure frequent with pauses and poisoned memory, and name its line",
    "triage provoke -- python train.py\n  triage provoke SESSION",
    options=(Option("failure-of", FAILING, "text", _HELP, "SESSION", only="provoke"),),
    session_option="failure-of",
)
