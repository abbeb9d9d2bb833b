"""Which faults the demo injects into a trial, and where."""

import random
from dataclasses import dataclass

FAULTS = ("hang", "flip", "none")
# Of every six eth trials the first hangs, so that one trial is enough to see a hang. The rest are shuffled.
LATER_ETH_FAULTS = ("hang", "hang", "hang", "flip", "none")


@dataclass(frozen=True)
class Faults:
    """The replay at which each fault strikes."""

    hang_at: int | None = None
    flip_at: int | None = None
    spike_at: int | None = None


def scheduled_fault(dispatch: str, seed: int, trial: int) -> str:
    if dispatch != "eth":
        return "none"
    block, place = divmod(trial, 1 + len(LATER_ETH_FAULTS))
    later = random.Random(f"{seed}/{block}").sample(LATER_ETH_FAULTS, len(LATER_ETH_FAULTS))
    return ("hang", *later)[place]


def place_faults(fault: str, chance: random.Random, iters: int, check_every: int) -> Faults:
    strike = int(iters * chance.uniform(0.35, 0.8))
    # A flipped bit is only seen by a read-back, and only after the first one.
    next_check = min((strike // check_every + 1) * check_every, iters - 1)
    return Faults(
        hang_at=strike if fault == "hang" else None,
        flip_at=next_check if fault == "flip" else None,
        spike_at=int(iters * chance.uniform(0.1, 0.3)) if fault != "none" else None,
    )
