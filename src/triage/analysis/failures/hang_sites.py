"""Where trials are stuck, and which are stuck in the same place."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from triage.model.evidence import Evidence
from triage.model.stacks import Frame
from triage.session.model import Stall, Trial


@dataclass(frozen=True)
class HangSite:
    # None gathers the hangs that gave no stack.
    frame: Frame | None
    trials: tuple[Trial, ...]


def stall_evidence(stall: Stall) -> Evidence:
    """The output at its first look, with the latest stacks, which may have native frames, and kernels."""
    if not stall.evidence:
        return Evidence(stall.flagged.t, "stall")
    fullest = _with_stacks(stall) or stall.evidence[0]
    own = [each for each in stall.evidence if each.cause == "stall"] or stall.evidence[:1]
    return replace(
        stall.evidence[0],
        t=fullest.t,
        stacks=fullest.stacks,
        processes=fullest.processes or stall.evidence[0].processes,
        culprit=fullest.culprit,
        variables=fullest.variables,
        kernels=next((each.kernels for each in reversed(own) if each.kernels), ()),
        gaps=own[-1].gaps or own[0].gaps,
    )


def _with_stacks(stall: Stall) -> Evidence | None:
    """A dump that the user asked for serves only if the stall's own gave no stack."""
    own = (each for each in reversed(stall.evidence) if each.cause == "stall")
    return next((each for each in (*own, *stall.evidence) if each.stacks), None)


def stuck_at(trial: Trial) -> Frame | None:
    """The culprit's place, if there is one, since its stack comes first."""
    taken = _with_stacks(trial.open_stall) if trial.open_stall else None
    stacks = taken.stacks if taken else ()
    at_exit = [stack for evidence in trial.dumps if evidence.cause == "exit" for stack in evidence.stacks]
    return next((stack.place for stack in (*stacks, *at_exit)), None)


def hang_sites(trials: Sequence[Trial]) -> tuple[HangSite, ...]:
    """The most common first."""
    groups: dict[object, list[Trial]] = defaultdict(list)
    for trial in trials:
        if trial.verdict == "hang":
            groups[_identity(stuck_at(trial))].append(trial)
    places = [HangSite(stuck_at(hangs[0]), tuple(hangs)) for hangs in groups.values()]
    return tuple(sorted(places, key=lambda place: (place.frame is None, -len(place.trials))))


def same_place_text(trial: Trial, trials: Sequence[Trial]) -> str | None:
    earlier = [other for other in trials if other.number < trial.number]
    return same_place_texts([*earlier, trial]).get(trial.number) if stuck_at(trial) else None


def same_place_texts(trials: Sequence[Trial]) -> dict[int, str]:
    """By the number of each stuck trial, how its place compares with those of the hangs before it."""
    texts: dict[int, str] = {}
    hangs: Counter[object] = Counter()
    for trial in trials:
        place = _identity(stuck_at(trial)) if trial.open_stall or trial.verdict == "hang" else None
        if place and hangs:
            texts[trial.number] = _comparison(hangs[place], hangs.total())
        if place and trial.verdict == "hang":
            hangs[place] += 1
    return texts


def _comparison(same: int, earlier: int) -> str:
    if earlier == 1:
        return f"{'Same place as' if same else 'Not the place of'} the 1 earlier hang."
    if not same:
        return f"A new place: none of the {earlier} earlier hangs was here."
    return f"Same place as {same} of the {earlier} earlier hangs."


def _identity(frame: Frame | None) -> object:
    return frame and (frame.file, frame.line, frame.function)
