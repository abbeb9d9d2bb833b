"""Follows the error through the port, and finds where it jumps and lasts.

A port's intermediate value may look like one of the reference's and be another quantity, such as a product
before its bias. Its error then jumps too, but is gone in what is computed from it.
"""

import math
from dataclasses import dataclass

from triage.searches.diff.pairing import TINY, Pairs, is_swamped
from triage.searches.diff.values import Values

# An error jumps if it is this many times that of the op's inputs, and of its format's rounding.
JUMP = 3.0
# It lasts if the next results have it still, and if none up to an output is back near the earlier level.
_NEXT, _LATER, _LATER_ON_THE_TRUNK = 2.0, 1.4, 2.0
# With each pair, the memory of an earlier, larger error fades by the first, and of a smaller by the second.
_FADING, _GROWTH = 0.7, 1.15
_MOST_UNSEEN_GAIN = 30.0


@dataclass(frozen=True)
class Jump:
    value: int
    before: float


@dataclass(frozen=True)
class Course:
    # The port's values whose pairs hold, in order.
    kept: list[int]
    jumps: list[Jump]


def follow(reference: Values, port: Values, pairs: Pairs) -> Course:
    nearest, widest = _errors_ahead(reference, port, pairs)
    furthest = [*pairs.partner]
    for value in reversed(range(len(port))):
        furthest[value] = max([furthest[value], *(furthest[reader] for reader in port.readers[value])])
    # For each value: the error that it carries, the least on the way to it, the error last measured, and how
    # much the ops since the last pair may have magnified that.
    level, trunk, measured, gain = ([0.0] * len(port) for _ in range(4))
    course = Course([], [])
    for value, sources in enumerate(port.sources):
        other, error = pairs.partner[value], pairs.error[value]
        level[value] = before = max((level[source] for source in sources), default=0.0)
        measured[value] = max((measured[source] for source in sources), default=0.0)
        trunk[value] = min((trunk[source] for source in sources if trunk[source]), default=0.0)
        earlier_gain = max((gain[source] for source in sources), default=1.0)
        gain[value] = max(earlier_gain, min(_gain(port, value, port.rms[value]), _MOST_UNSEEN_GAIN))
        if other < 0:
            continue
        floor = max(port.eps[value], reference.eps[other]) / 2
        usual = max(before, floor)
        expected = usual * max(earlier_gain, _gain(port, value, reference.rms[other]))
        # A few elements give only a rough figure.
        if error > JUMP * expected * (1 + 2 / port.count[value]):
            later = min(_LATER * usual, _LATER_ON_THE_TRUNK * max(trunk[value], floor))
            is_gone = nearest[value] <= _NEXT * usual or widest[value] <= later
            if is_gone or _is_a_check(port, pairs, value, furthest[value]):
                continue
            course.jumps.append(Jump(value, measured[value]))
        elif port.count[value] < TINY:
            level[value] = max(before, error)
            course.kept.append(value)
            continue
        course.kept.append(value)
        level[value], measured[value], gain[value] = max(error, _FADING * before), error, 1.0
        if not port.is_given[value]:
            trunk[value] = min(error, _GROWTH * trunk[value] or error)
    return course


def _gain(port: Values, value: int, size: float) -> float:
    """Estimate how much a sound op magnifies its inputs' relative error. `size` is its result's rms."""
    family, sources = port.family[value], port.sources[value]
    if family in ("softmax", "log_softmax", "exp", "sin", "cos") and sources:
        # The inputs' absolute error becomes the result's relative one.
        source = sources[0]
        while is_swamped(port, source):
            source = min((term for term in port.sources[source] if port.rms[term]), key=port.rms.__getitem__)
        return max(1.0, port.rms[source] / 2)
    if family == "optimizer":
        # Adam's step divides a gradient by its own size, also one that is only noise.
        return math.inf
    if family == "attention" and sources:
        return max(1.0, port.rms[sources[0]] * port.rms[sources[:2][-1]] / 2)
    if family in ("add", "sum", "mean") and sources and size:
        # Terms that cancel leave their errors.
        source = max(sources, key=port.rms.__getitem__)
        terms = max(port.count[source] / max(port.count[value], 1), 1)
        growth = terms if port.count[value] < TINY else terms**0.5
        factor = {"add": 1, "sum": growth, "mean": growth / terms}[family]
        return max(1.0, port.rms[source] * factor / size)
    return 1.0


def _errors_ahead(reference: Values, port: Values, pairs: Pairs) -> tuple[list[float], list[float]]:
    """Return for each value the largest error of the next pairs, and the largest that holds on a whole path
    to an output. Both are inf if no pair follows."""
    nearest, widest = [math.inf] * len(port), [math.inf] * len(port)
    for value in reversed(range(len(port))):
        ahead = []
        for reader in port.readers[value]:
            # A gradient is an output. Its error hardly shows in the weights that it updates.
            if port.is_backward[value] and not port.is_backward[reader]:
                continue
            if pairs.partner[reader] >= 0 and port.count[reader] >= TINY:
                row, error = pairs.theirs[reader], pairs.error[reader]
                # A large mean, as of log-probabilities, makes an error look small.
                offset = reference.row_norm[row] / (reference.row_spread[row] or 1)
                error = max(error, (error - port.eps[reader] / 2) * offset)
                ahead.append((error, min(error, widest[reader])))
            elif nearest[reader] < math.inf:
                ahead.append((nearest[reader], widest[reader]))
        if ahead:
            nearest[value], widest[value] = map(max, zip(*ahead, strict=True))
    return nearest, widest


def _is_a_check(port: Values, pairs: Pairs, value: int, furthest: int) -> bool:
    """Tell whether it is part of the script's test of its output, as when a mean is taken off for a PCC."""
    sources = port.sources[value]
    partners = {pairs.partner[source] for source in sources}
    # Nothing that follows from it is near anything that the reference computes later than its input.
    is_past_the_end = len(sources) > 1 and furthest <= max(partners)
    return is_past_the_end and (len(partners) == 1 or any(port.count[source] < TINY for source in sources))
