"""Searches run against a function in place of a child, for tests and benchmarks."""

import itertools
from collections import deque, namedtuple
from dataclasses import dataclass

from triage.analysis.arms.tally import Tally
from triage.model.plan import Arm
from triage.model.search import Factor, SearchState, SuspectResult
from triage.searches.bisect.engine import Bisect
from triage.searches.shrink.engine import Shrink
from triage.searches.suspects.engine import Suspects


@dataclass(frozen=True)
class Run:
    state: SearchState
    # Each trial's setting and outcome, in the order they ended.
    trials: list
    builds: int


def simulate(engine, behaviour, draw, workers=1, cap=2000, build_seconds=None):
    """`behaviour` gives a setting's failure rate, or an outcome. A trial takes one second."""
    running, trials, built, builds = deque(), [], None, 0
    while len(trials) < cap:
        while len(running) < workers and (setting := engine.choose(tuple(running), built)) is not None:
            running.append(setting)
        if not running:
            break
        setting = running.popleft()
        rate = behaviour(setting)
        outcome = rate if isinstance(rate, str) else "failed" if draw.random() < rate else "passed"
        engine.observe(setting, outcome, 1.0, None if setting == built else build_seconds)
        trials.append((setting, outcome))
        builds += setting != built
        built = setting
    return Run(engine.state(capped=len(trials) >= cap), trials, builds)


def line(count):
    """Commits "1" to `count`, after the good end "0"."""
    return {str(number): [str(number - 1)] for number in range(1, count + 1)}


def with_merges(count, draw, branches=8):
    """Branches that fork from the main line, take it in now and then, and are merged into it."""
    parents, main, tips = {}, "0", {}
    while len(parents) < count - len(tips):
        commit, branch, step = str(len(parents) + 1), draw.randrange(branches), draw.random()
        if branch in tips and step < 0.15:
            parents[commit], main = [main, tips.pop(branch)], commit
        elif branch in tips and step < 0.2:
            parents[commit], tips[branch] = [tips[branch], main], commit
        elif step < 0.8:
            parents[commit], tips[branch] = [tips.get(branch, main)], commit
        else:
            parents[commit], main = [main], commit
    for tip in tips.values():
        commit = str(len(parents) + 1)
        parents[commit], main = [main, tip], commit
    return parents


def descendants(parents, first):
    found = {first}
    for commit, its_parents in parents.items():
        if found.intersection(its_parents):
            found.add(commit)
    return found


def bisect_of(parents, confidence=0.95):
    return Bisect(parents, "0", str(len(parents)), confidence)


def flags(count):
    return [Factor(f"f{number}", ("", f"--f{number}")) for number in range(count)]


def suspects_of(count):
    return Suspects([SuspectResult(f"s{number}", f"S{number}=1", "open") for number in range(count)])


def with_others(behaviour, share, draw):
    """A share of the trials ends in an unrelated failure."""
    return lambda setting: "other" if share and draw.random() < share else behaviour(setting)


def bisect_once(draw, rate, parents, good_share=0.0, other_share=0.0, **options):
    """The run, and whether it named the right commit. Good commits fail `good_share` as often as bad ones."""
    first = draw.choice(list(parents))
    bad = descendants(parents, first)
    behaviour = with_others(lambda commit: rate * (1 if commit in bad else good_share), other_share, draw)
    run = simulate(bisect_of(parents), behaviour, draw, **options)
    return run, run.state.status == "found" and run.state.commit == first


def divisible_once(draw, rate, fails_on_multiples, **options):
    """From some size on, either the multiples of a number fail, or all others do."""
    divisor = draw.choice([2, 3, 4, 7, 8, 16, 32])
    least = draw.randrange(2, 500)
    failing = [size for size in range(least, 1024) if (size % divisor == 0) == fails_on_multiples]
    factor, rates = Factor("n", (f"1..{failing[-1]}",)), dict.fromkeys(failing, rate)
    run = simulate(Shrink([factor]), lambda values: rates.get(int(values[0]), 0), draw, **options)
    return run, run.state.status == "found" and run.state.values == {"n": str(failing[0])}


def shrink_once(draw, rate, sizes=(64,), flag_count=6, needed=2, other_share=0.0, **options):
    """With a threshold in each range, and some needed flags: the run, and whether its answer was right."""
    factors = [Factor(f"n{at}", (f"1..{size}",)) for at, size in enumerate(sizes)] + flags(flag_count)
    chosen = draw.sample(range(flag_count), needed)
    least = [draw.randrange(size) for size in sizes] + [int(at in chosen) for at in range(flag_count)]

    def behaviour(values):
        return rate * all(f.level(value) >= at for f, value, at in zip(factors, values, least, strict=True))

    run = simulate(Shrink(factors), with_others(behaviour, other_share, draw), draw, **options)
    answer = {factor.name: factor.value(at) for factor, at in zip(factors, least, strict=True)}
    return run, run.state.status == "found" and run.state.values == answer


_Trial = namedtuple("_Trial", "failed card valid")


def every_combination(draw, rate, trials, card=lambda values: 0, **factors):
    """The tallies of a run with several --vary. `rate` and `card` are given an arm's values."""
    tallies = []
    for combination in itertools.product(*factors.values()):
        values = dict(zip(factors, combination, strict=True))
        name = ",".join(f"{factor}={value}" for factor, value in values.items())
        outcomes = tuple(_Trial(draw.random() < rate(values), card(values), True) for _ in range(trials))
        tallies.append(Tally(Arm(name, values), name, outcomes))
    return tallies
