"""When to ring the bell: at a new stall, at a wait for the user, and when the plan ends."""

from __future__ import annotations

from triage.console.view_state import Look


def should_ring(before: Look | None, look: Look) -> bool:
    """Never for what had happened before the console opened."""
    if before is None or not before.live or before.session.fraction_read < 1:
        return False
    has_begun_to_wait = look.awaits_release and not before.awaits_release
    return not look.live or has_begun_to_wait or _stalls(look) > _stalls(before)


def _stalls(look: Look) -> int:
    return sum(not stall.flagged.waiting for trial in look.session.trials for stall in trial.stalls)
