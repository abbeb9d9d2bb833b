"""Every run against every other: a single baseline run could itself be the odd one out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import torch
from torch import Tensor

from reprokit.bits import as_bits, distance
from reprokit.log import Log


@dataclass(frozen=True)
class Pairs:
    """One entry a pair of runs, in the order (0, 1), (0, 2), ..."""

    coordinates: tuple[int, ...]
    differences: tuple[float, ...]
    total_coordinates: int

    @property
    def exact(self) -> int:
        return self.coordinates.count(0)

    @property
    def max_difference(self) -> float:
        # Python's max would drop a NaN.
        return float(torch.tensor(self.differences, dtype=torch.float64).max())

    def columns(self) -> dict[str, Any]:
        return {
            "pairs": len(self.coordinates),
            "exact_pairs": self.exact,
            "exact_percent": round(100 * self.exact / len(self.coordinates), 1),
            "coordinates": max(self.coordinates),
            "of": self.total_coordinates,
            "max_difference": self.max_difference,
        }

    def failure(self, subject: str) -> str | None:
        if self.exact == len(self.coordinates):
            return None
        return (
            f"{subject}: up to {max(self.coordinates)} of {self.total_coordinates} coordinates differ "
            f"between runs, by up to {self.max_difference:.1e} "
            f"({self.exact} of {len(self.coordinates)} pairs exact)"
        )


def report_finding(compared: Mapping[str, Pairs], log: Log, blocks: Sequence[Mapping[str, Any]] = ()) -> None:
    """`compared` is by where the runs were made, such as `at size 512`."""
    where, worst = max(compared.items(), key=lambda item: max(item[1].coordinates))
    total = sum(len(pairs.coordinates) for pairs in compared.values())
    if not any(worst.coordinates):
        log.finding(f"{total:,} of {total:,} pairs of runs are exact: no coordinate differs", blocks=blocks)
    else:
        count = f"{max(worst.coordinates):,} of {worst.total_coordinates:,}"
        log.finding(f"up to {count} coordinates differ between runs {where}", ok=False, blocks=blocks)


def compare_pairs(runs: Sequence[Tensor]) -> Pairs:
    coordinates, differences = [], []
    for left, right in combinations(runs, 2):
        changed = as_bits(left) != as_bits(right)
        coordinates.append(int(changed.sum()))
        differences.append(float(distance(left, right).masked_fill_(~changed, 0).max()))
    return Pairs(tuple(coordinates), tuple(differences), runs[0].numel())
