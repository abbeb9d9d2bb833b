"""Why this machine cannot run a repro."""

import sys

from triage.devices.tenstorrent import TENSTORRENT
from triage.planning.build import make_plan
from triage.planning.catalog import Repro
from triage.planning.interpreters import unmet_needs
from triage.text.errors import UserError
from triage.text.humanize import listed


def what_is_missing(repro: Repro) -> str | None:
    """Slow, since it asks interpreters."""
    try:
        plan = make_plan({"repro": str(repro.path)})
    except UserError as error:
        return str(error)
    unmet = unmet_needs(plan.python or sys.executable, plan.needs)
    if plan.vendor == TENSTORRENT.name and not TENSTORRENT.is_installed():
        unmet.append("a Tenstorrent card")
    return f"needs {listed(unmet)}" if unmet else None
