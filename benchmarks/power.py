"""How often each test names a winner, in simulated sessions.

    python benchmarks/power.py [--sessions 2000]

A row with equal rates shows false winners; any other shows the power.
"""

from __future__ import annotations

import argparse

import numpy as np

from triage.analysis.stats.proportions import ALPHA, Rate, fisher_p, sequential_p

RATES = ((0.3, 0.0), (0.1, 0.0), (0.05, 0.05), (0.3, 0.3), (0.5, 0.5))
TRIALS = (10, 20, 30, 50, 100, 150)


def first_decided(one: list[bool], other: list[bool]) -> float:
    changes = (n for n in range(1, len(one) + 1) if one[n - 1] != other[n - 1])
    return next((n for n in changes if sequential_p(one[:n], other[:n]) <= ALPHA), np.inf)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=2000)
    sessions, draw = parser.parse_args().sessions, np.random.default_rng(1)
    print("| True rates | Plan |", " | ".join(map(str, TRIALS)), "|")
    for rates in RATES:
        outcomes = (draw.random((sessions, 2, max(TRIALS))) < np.array(rates)[:, None]).tolist()
        decided = [first_decided(*pair) for pair in outcomes]
        fixed = [
            sum(fisher_p(Rate(sum(a[:n]), n), Rate(sum(b[:n]), n)) <= ALPHA for a, b in outcomes)
            for n in TRIALS
        ]
        sequential = [sum(at <= n for at in decided) for n in TRIALS]
        for plan, counts in (("fixed count", fixed), ("`--until-decided`", sequential)):
            cells = " | ".join(f"{count / sessions:.1%}" for count in counts)
            print(f"| {rates[0]:.0%} and {rates[1]:.0%} | {plan} | {cells} |")


if __name__ == "__main__":
    main()
