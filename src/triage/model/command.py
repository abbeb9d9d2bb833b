"""What a plan and an arm decide about a trial's command."""

from collections.abc import Iterable, Mapping

from triage.agent._triage_agent.probe_table import chosen_probes
from triage.agent._triage_agent.way_table import PROVOKE_VARIABLE
from triage.model.journal import TrialStarted
from triage.model.plan import PLACEHOLDER, Arm, Plan, fill

# Tells the agent to keep an op log. An arm may set or remove it.
OPS_VARIABLE = "TRIAGE_OPS"
# The kind of the finding that says what `--provoke` did in a trial.
PROVOKED = "provoked"


def fill_command(words: Iterable[str], values: Mapping[str, str]) -> tuple[str, ...]:
    """A word that is only a placeholder with an empty value is left out, which is how a flag is varied."""
    return tuple(fill(word, values) for word in words if not _is_left_out(word, values))


def _is_left_out(word: str, values: Mapping[str, str]) -> bool:
    found = PLACEHOLDER.fullmatch(word)
    # `--device {device}` keeps its argument also where no card is known.
    return found is not None and found[1] != "device" and values.get(found[1]) == ""


def op_log_mode(plan: Plan, arm: Arm) -> str | None:
    """Return the arm's spec for `--ops`, or None if its trials keep no op log."""
    mode = arm.env.get(OPS_VARIABLE, plan.ops)
    return None if chosen_probes(mode) is None else mode


def hashes_ops(plan: Plan) -> bool:
    return "hash" in (chosen_probes(plan.ops) or ())


def has_controls(plan: Plan) -> bool:
    """Tell whether each arm starts unprovoked. Provoked trials may well agree on the same wrong bits."""
    # A search that sets its own op log is not there to compare trials.
    if not plan.provoke or OPS_VARIABLE in plan.arms[0].env:
        return False
    return hashes_ops(plan) or (plan.same_digests and not plan.search)


def is_control(plan: Plan, start: TrialStarted) -> bool:
    return has_controls(plan) and not start.env.get(PROVOKE_VARIABLE)
