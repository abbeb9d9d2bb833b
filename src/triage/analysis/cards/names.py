"""The cards that a session's trials ran on, and what to call each."""

from collections import Counter
from collections.abc import Mapping

from triage.model.journal import WorkerStarted
from triage.session.model import Session


def latest_starts(session: Session) -> dict[int, WorkerStarted]:
    """By card, its latest worker. They are in the order of host and id."""
    latest = {worker.start.card: worker.start for worker in session.workers.values() if worker.start}
    return dict(
        sorted(latest.items(), key=lambda item: _natural(item[1].host) + _natural(item[1].device or ""))
    )


def card_labels(session: Session) -> dict[int, str]:
    """Such as `2`, or `node1:2` under Slurm. A job that sees only its own card calls each one 0."""
    starts = latest_starts(session)
    labels = {card: _label(session, start, start.device) for card, start in starts.items()}
    uses = Counter(labels.values())
    return {
        card: label if uses[label] == 1 else _label(session, starts[card], _short_bus(starts[card]))
        for card, label in labels.items()
    }


def card_names(session: Session) -> Mapping[int, str]:
    """As a sentence has them."""
    starts = latest_starts(session)
    return {
        card: f"card {label}" if starts[card].device else label
        for card, label in card_labels(session).items()
    }


def _label(session: Session, start: WorkerStarted, device: str | None) -> str:
    return ":".join(filter(None, [start.host if session.plan.slurm else "", device]))


def _short_bus(start: WorkerStarted) -> str:
    return ",".join(
        (device.bus or device.id).removeprefix("0000:").removesuffix(":00.0") for device in start.devices
    )


def _natural(text: str) -> tuple[int, str]:
    return len(text), text
