"""How many trials the searches take, and how often they are wrong, in seeded simulations.

    python benchmarks/searching.py [--searches 500] [--sessions 2000] [PART ...]

The parts are bisect, shrink, assumptions, shapes, speed and false-alarms. git_bayesect runs beside bisect
if it can be imported. The exit status is 1 when a target is missed.
"""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import random
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

from recording import FIXTURES, verdict

from triage.analysis.arms.factors import by_factor

sys.path.insert(0, str(FIXTURES.parent))
import simulated_searches as simulated

RATES = (1.0, 0.5, 0.2, 0.1)
BISECT_TRIALS, SHRINK_TRIALS = (22, 70, 189, 396), (36, 85, 220, 430)
RIGHT = 0.93
COMMITS = 1024

Search = Callable[[random.Random], tuple[simulated.Run, bool]]


def measure(search: Search, searches: int) -> tuple[float, float, str]:
    draw = random.Random(17)
    each = []
    for _ in range(searches):
        run, is_right = search(draw)
        each.append((len(run.trials), is_right, run.builds))
    trials, right, builds = (statistics.fmean(column) for column in zip(*each, strict=True))
    return trials, right, f"{trials:.1f} trials, {right:.1%} right, {builds:.0f} changes of setting"


def table_row(name: str, search: Callable[..., object], targets: tuple[int, ...], searches: int) -> bool:
    met = []
    for rate, target in zip(RATES, targets, strict=True):
        trials, right, text = measure(partial(search, rate=rate), searches)
        met.append(
            verdict(f"{name}, {rate:.0%}: {text} (target {target})", trials <= target and right >= RIGHT)
        )
    return all(met)


def bayesect_once(draw: random.Random, rate: float) -> tuple[simulated.Run, bool]:
    """As `git bayesect run` does it, with its default priors. It numbers the commits from the newest."""
    from git_bayesect import Bisector

    peer, first, trials = Bisector([1] * COMMITS), draw.randrange(COMMITS), []
    while peer.distribution.max() < 0.95 and len(trials) < 2000:
        trials.append(commit := peer.select())
        peer.record(commit, commit <= first and draw.random() < rate)
    builds = sum(one != other for one, other in zip([None, *trials], trials, strict=False))
    return simulated.Run(None, trials, builds), peer.distribution.argmax() == first


def bisect(options: argparse.Namespace) -> bool:
    search = partial(simulated.bisect_once, parents=simulated.line(COMMITS))
    is_met = table_row("bisect, 1,024 commits", search, BISECT_TRIALS, options.searches)
    if importlib.util.find_spec("git_bayesect"):
        for rate in RATES:
            print(
                f"        git_bayesect, {rate:.0%}:",
                measure(partial(bayesect_once, rate=rate), options.searches)[2],
            )
    return is_met


def shrink(options: argparse.Namespace) -> bool:
    return table_row("shrink, 1..64 and 2 flags of 6", simulated.shrink_once, SHRINK_TRIALS, options.searches)


def assumptions(options: argparse.Namespace) -> bool:
    """Counts how often a search that gives a probability is right, where its simplest model is wrong."""
    bisect_in = partial(partial, simulated.bisect_once, parents=simulated.line(COMMITS))
    divisible = partial(partial, simulated.divisible_once)
    problems = {
        "bisect, good commits fail a fifth as often": partial(bisect_in, good_share=0.2),
        "bisect, 3 trials in 10 fail in another way": partial(bisect_in, other_share=0.3),
        "shrink, 3 trials in 10 fail in another way": partial(
            partial, simulated.shrink_once, other_share=0.3
        ),
        "shrink, multiples of a number pass": partial(divisible, fails_on_multiples=False),
        "shrink, only multiples of a number fail": partial(divisible, fails_on_multiples=True),
    }
    met = []
    for (name, problem), rate in itertools.product(problems.items(), RATES[:3]):
        draw = random.Random(17)
        runs = [problem(rate=rate)(draw) for _ in range(options.searches)]
        sure = [is_right for run, is_right in runs if run.state.status == "found" and run.state.confidence]
        trials = statistics.fmean(len(run.trials) for run, _ in runs)
        # An answer without a probability claims nothing, so it is not a wrong one.
        wrong, right = len(sure) - sum(sure), sum(is_right for _, is_right in runs)
        text = f"{name}, {rate:.0%}: {trials:.0f} trials, {right} right, {wrong} wrong of {len(sure)} sure"
        met.append(verdict(text, wrong <= (1 - RIGHT) * len(sure)))
    return all(met)


def shapes(options: argparse.Namespace) -> bool:
    """Other rates and problems than the targets', a fifth as often."""
    bisect_in, shrink_of = partial(partial, simulated.bisect_once), partial(partial, simulated.shrink_once)
    merged, line = simulated.with_merges(COMMITS, random.Random(1)), simulated.line(COMMITS)
    for name, search in {
        "bisect, 16 commits, 75%": bisect_in(rate=0.75, parents=simulated.line(16)),
        "bisect, 100 commits, 5%": bisect_in(rate=0.05, parents=simulated.line(100)),
        "bisect, 1,024 commits with merges, 30%": bisect_in(rate=0.3, parents=merged),
        "bisect, 1,024 commits, 30%": bisect_in(rate=0.3, parents=line),
        "the same, a build as long as 20 trials": bisect_in(rate=0.3, parents=line, build_seconds=20),
        "shrink, 20 flags of which 3 are needed, 75%": shrink_of(
            rate=0.75, sizes=(), flag_count=20, needed=3
        ),
        "shrink, 4 flags that are all needed, 30%": shrink_of(rate=0.3, sizes=(), flag_count=4, needed=4),
        "shrink, 1..8 and 1..4096, 30%": shrink_of(rate=0.3, sizes=(8, 4096), flag_count=0, needed=0),
        "shrink, 1..1000000000, 75%": shrink_of(rate=0.75, sizes=(10**9,), flag_count=0, needed=0),
        "shrink, 1..64 and 2 flags of 6, 50%, 8 workers": shrink_of(rate=0.5, workers=8),
    }.items():
        print(f"        {name}: {measure(search, max(options.searches // 5, 1))[2]}", flush=True)
    return True


def slowest_step(engine: object, rate: Callable[[object], float]) -> float:
    """The most CPU milliseconds from one result to the next choice."""
    draw, setting, slowest = random.Random(1), engine.choose(), 0.0
    while setting is not None:
        outcome, began = "failed" if draw.random() < rate(setting) else "passed", time.process_time()
        engine.observe(setting, outcome, 1.0, 100.0)
        setting = engine.choose(built=setting)
        slowest = max(slowest, time.process_time() - began)
    return 1000 * slowest


def speed(options: argparse.Namespace) -> bool:
    parents = simulated.with_merges(10_000, random.Random(1))
    bad = simulated.descendants(parents, "6000")
    factors = [simulated.Factor(f"n{number}", ("1..1000000",)) for number in range(20)]
    times = {
        "10,000 commits with merges": slowest_step(
            simulated.bisect_of(parents), lambda each: 0.1 * (each in bad)
        ),
        "20 ranges of a million": slowest_step(
            simulated.Shrink(factors), lambda values: 0.5 * all(int(value) > 999 for value in values[:3])
        ),
    }
    met = [verdict(f"the slowest choice among {name}: {ms:.1f} ms", ms < 50) for name, ms in times.items()]
    return all(met)


def false_alarms(options: argparse.Namespace) -> bool:
    draw, met = random.Random(17), []

    def check(name: str, names_something: Callable[[], bool]) -> None:
        share = statistics.fmean(names_something() for _ in range(options.sessions))
        met.append(verdict(f"{name}, no effect: something is named in {share:.1%}", share <= 0.05))

    def suspects(rate: float) -> bool:
        return simulated.simulate(simulated.suspects_of(8), lambda name: rate, draw).state.status == "found"

    def factors(rate: float, trials: int, plan: dict[str, tuple[str, ...]]) -> bool:
        tallies = simulated.every_combination(draw, lambda values: rate, trials, **plan)
        return by_factor(tallies, "fisher") is not None

    for rate in (0.9, 0.5, 0.2, 0.05):
        check(f"8 suspects, {rate:.0%}", partial(suspects, rate))
    plans = {
        "2 flags, 50 trials each": (50, dict.fromkeys("ab", ("", "--on"))),
        "6 flags, 3 trials each": (3, dict.fromkeys("abcdef", ("", "--on"))),
        "8 sizes and 3 types, 10 trials each": (10, {"size": tuple("12345678"), "type": tuple("xyz")}),
    }
    for name, (trials, plan) in plans.items():
        for rate in (0.5, 0.1):
            check(f"by factor, {name}, {rate:.0%}", partial(factors, rate, trials, plan))
    return all(met)


PARTS = {
    "bisect": bisect,
    "shrink": shrink,
    "assumptions": assumptions,
    "shapes": shapes,
    "speed": speed,
    "false-alarms": false_alarms,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=500)
    parser.add_argument("--sessions", type=int, default=2000)
    parser.add_argument("parts", nargs="*", metavar="PART")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    met = [PARTS[part](options) for part in options.parts or PARTS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
