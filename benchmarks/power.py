"""How often each test names a winner or an odd card, in simulated sessions.

    python benchmarks/power.py [--sessions 2000]

A row with equal rates shows false winners; any other shows the power. The sessions on several cards go
through the real scheduler and summary, and the exit status is 1 when one of their targets is missed.
"""

from __future__ import annotations

import argparse
import random
import runpy
import sys
from collections.abc import Callable

import numpy as np
from recording import FIXTURES, verdict

from triage.analysis.answer.summary import Summary, summarise
from triage.analysis.stats.proportions import ALPHA, Rate, fisher_p, sequential_p

RATES = ((0.3, 0.0), (0.1, 0.0), (0.05, 0.05), (0.3, 0.3), (0.5, 0.5))
TRIALS = (10, 20, 30, 50, 100, 150)


def first_decided(one: list[bool], other: list[bool]) -> float:
    changes = (n for n in range(1, len(one) + 1) if one[n - 1] != other[n - 1])
    return next((n for n in changes if sequential_p(one[:n], other[:n]) <= ALPHA), np.inf)


def arms_table(sessions: int) -> None:
    draw = np.random.default_rng(1)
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


def cards_targets(sessions: int) -> bool:
    simulate, draw = (
        runpy.run_path(str(FIXTURES.parent / "simulated_sessions.py"))["simulate_cards"],
        random.Random(1),
    )

    def share(is_so: Callable[[Summary], bool], rates: list[float], **settings: object) -> float:
        return sum(is_so(summarise(simulate(draw, rates, **settings))) for _ in range(sessions)) / sessions

    met = []
    for rate in (0.05, 0.3):
        found = share(lambda each: any(odd_cards(each)), [rate] * 8, arms=("a",), trials=120)
        met.append(
            verdict(
                f"8 cards that fail {rate:.0%}, 15 trials each: an odd one in {found:.1%}", found <= ALPHA
            )
        )
    for plan, until in (("fixed count", False), ("--until-decided", True)):
        found = share(
            lambda each: each.conclusion.kind == "differ",
            [0.6, 0.1, 0.1, 0.1],
            trials=50,
            until_decided=until,
        )
        text = (
            f"equal arms, 50 trials each, one card at 60% and three at 10%, {plan}: a winner in {found:.1%}"
        )
        met.append(verdict(text, found <= ALPHA))
    found = share(
        lambda each: odd_cards(each) == [True] + [False] * 7, [0.5] + [0] * 7, arms=("a",), trials=120
    )
    met.append(
        verdict(f"a card that fails 50% among 7 clean, 15 trials each: found in {found:.1%}", found >= 0.9)
    )
    return all(met)


def odd_cards(summary: Summary) -> list[bool]:
    return [card.odd for card in summary.cards.cards]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=2000)
    sessions = parser.parse_args().sessions
    arms_table(sessions)
    return 0 if cards_targets(sessions) else 1


if __name__ == "__main__":
    sys.exit(main())
