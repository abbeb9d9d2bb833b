"""`provoke` and `shrink --tests` against functions in place of a child."""

import json
import random

import pytest
from simulated_searches import simulate

from triage.agent._triage_agent.way_table import CONTROL, Site, parse_spec
from triage.model.failure import Failure
from triage.model.ops import Op
from triage.model.stacks import Frame
from triage.searches.provoke.engine import Provoke
from triage.searches.provoke.survey import Candidate, candidates_in
from triage.searches.provoke.wording import implication
from triage.searches.shrink.tests_engine import WHOLE_SUITE, FewestTests


def classes(*listed, has_noc=False):
    """Each is a way, who, a group and its lines."""
    sites = [
        ["site", way, who, group, "/job/train.py", line, "step", "00ff"]
        for way, who, group, lines in listed
        for line in lines
    ]
    log = "\n".join(map(json.dumps, [*sites, ["period", 0.03], ["site", "damaged"]]))
    return candidates_in([log.encode() + b"\n{"], "/job", has_noc)


USUAL = classes(
    ("pause", "main", "", range(1, 41)), ("pause", "thread", "load", range(50, 60)), ("empty", "", "", [3])
)


def needing(who, lines, rate=1.0, bare=0.0, least=0, spoilers=()):
    def behaviour(text):
        spec = parse_spec(text)
        covered = {line for site in spec.sites for line in range(site.line, site.last + 1)}
        is_enough = spec.who == who and covered >= set(lines) and not covered & set(spoilers)
        return rate if is_enough and spec.amount >= least else bare

    return behaviour


def provoked(behaviour, seed=0, workers=1, candidates=USUAL):
    engine = Provoke(candidates)
    run = simulate(engine, behaviour, random.Random(seed), workers)
    lines = engine.answer and sorted(site.line for site in engine.answer.lines)
    return run, lines if run.state.status == "found" else None


@pytest.mark.parametrize("line", [1, 17, 40])
def test_one_line_of_forty_is_placed_and_confirmed_in_thirty_trials(line):
    run, lines = provoked(needing("main", [line]))
    assert lines == [line]
    assert len(run.trials) <= 30
    assert run.trials.count((CONTROL, "passed")) == 10
    assert run.trials.count((f"pause=100ms/main@train.py:{line}:step:00ff", "failed")) == 10


@pytest.mark.parametrize(
    ("behaviour", "lines"),
    [
        (needing("main", [5, 30]), [5, 30]),
        (needing("thread", [52], least=500), [52]),
        (needing("thread", [52], spoilers=[54]), [52]),
        (needing("main", [9], bare=0.15), [9]),
    ],
    ids=["two lines", "a longer pause", "pauses that cancel out", "a failure that also comes bare"],
)
@pytest.mark.parametrize("workers", [1, 4])
def test_harder_races_are_placed(behaviour, lines, workers):
    assert provoked(behaviour, workers=workers)[1] == lines


@pytest.mark.parametrize("rate", [0, 0.05, 0.4, 1])
def test_a_failure_that_no_way_changes_gets_no_answer(rate):
    assert sum(provoked(lambda spec: rate, seed)[1] is not None for seed in range(5)) <= (0 < rate < 1)


def test_a_noc_delay_is_not_blamed_for_what_the_watcher_does():
    noc = classes(has_noc=True)
    assert provoked(lambda spec: spec != CONTROL, candidates=noc)[0].state.status == "none"
    run, _ = provoked(lambda spec: spec == "noc=1000/write", candidates=noc)
    assert run.state.status == "found"
    assert run.trials.count(("noc=0/read", "passed")) == 10


def test_only_classes_that_can_race_are_tried():
    assert classes(("pause", "main", "alone", [1, 2])) == []
    ranks = classes(*(("pause", f"rank{rank}", "", [4]) for rank in range(12)))
    assert sorted(candidate.who for candidate in ranks) == ["rank0", "rank1", "rank11"]


@pytest.mark.parametrize(
    ("way", "who", "failure", "changed", "said"),
    [
        ("side-stream", "", None, Op("addmm", "/job/train.py", 15), "wait_stream"),
        ("side-stream", "", None, Op("mul", "/job/train.py", 10), "record_stream"),
        ("main-stream", "", None, Op("_to_copy", "/job/train.py", 10), "refill"),
        ("pause", "rank0", Failure("error"), None, "barrier"),
        (
            "pause",
            "main",
            Failure("hang", frame=Frame("a.py", 8, "f", "with files:")),
            None,
            "opposite orders",
        ),
        ("pause", "main", Failure("hang", frame=Frame("a.py", 8, "f", "done.wait()")), None, "wake-up"),
    ],
)
def test_the_way_and_the_failure_imply_a_cause(way, who, failure, changed, said):
    assert said in implication(Candidate(way, who, 20, (Site("train.py", 10, 10),)), failure, changed)


def fewest_tests(needed, rate=1.0, seed=0):
    engine = FewestTests((*(f"t{number}" for number in range(60)), "last"))
    run = simulate(
        engine, lambda some: rate * (some == WHOLE_SUITE or {*some} >= {*needed}), random.Random(seed)
    )
    return run.state.data.get("tests"), len(run.trials)


@pytest.mark.parametrize(("needed", "most"), [((), 4), ((0,), 20), ((23,), 20), ((59,), 20), ((7, 41), 22)])
def test_the_earlier_tests_that_a_test_needs_are_found(needed, most):
    found, trials = fewest_tests(needed)
    assert found == [*(f"t{number}" for number in needed), "last"]
    assert trials <= most


def test_a_test_that_fails_by_chance_is_seldom_blamed_on_another():
    answers = [fewest_tests((), 0.4, seed)[0] for seed in range(30)]
    assert answers.count(["last"]) >= 28
