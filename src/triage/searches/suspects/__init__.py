"""`triage suspects`: tries the switches that maintainers ask for."""

from triage.model.search_table import SearchCommand

COMMAND = SearchCommand(
    "try the switches that maintainers ask for, and name those that change the failure",
    "triage suspects -- python repro.py",
)
