import random

import pytest
from simulated_searches import simulate, suspects_of

from triage.searches.suspects.engine import BASELINE


def tried(baseline, seed=1, workers=1, **others):
    return simulate(suspects_of(5), lambda name: others.get(name, baseline), random.Random(seed), workers)


def effects(run):
    return [row.effect for row in run.state.suspects]


@pytest.mark.parametrize("workers", [1, 4])
def test_names_both_effects(workers):
    run = tried(0.3, workers=workers, s1=0, s2=0.95, s3="cannot-run")
    assert effects(run) == ["dropped", "vanishes", "more-frequent", "cannot-run", "dropped"]
    assert run.state.status == "found"
    assert run.state.text.startswith("The failure vanishes with s1 (0 of ")
    assert ", and is more frequent with s2 (" in run.state.text


def test_hopeless_switches_are_dropped_early():
    first, second, *_ = tried(1, s0=0).state.suspects
    assert (first.effect, first.valid) == ("vanishes", 8)
    assert second.valid == 1


def test_a_failure_that_turns_into_another_has_not_vanished():
    draw = random.Random(1)

    def behaviour(name):
        return 0.5 if name != "s0" else "other" if draw.random() < 0.3 else 0

    assert effects(simulate(suspects_of(2), behaviour, draw)) == ["changes", "dropped"]


def test_a_switch_can_bring_out_a_failure_that_the_baseline_never_shows():
    assert effects(tried(0, s4=0.6)) == ["dropped"] * 4 + ["more-frequent"]


def test_nothing_vanishes_if_nothing_fails():
    state = tried(0).state
    assert state.status == "none"
    assert state.text.startswith("The baseline did not fail in 149 trials")


def test_a_baseline_that_cannot_run():
    run = tried("cannot-run")
    assert (run.state.status, run.trials) == ("cannot-run", [(BASELINE, "cannot-run")])


@pytest.mark.parametrize("rate", [1, 0.6, 0.2])
def test_seldom_names_a_switch_that_has_no_effect(rate):
    assert sum(tried(rate, seed).state.status == "found" for seed in range(20)) <= 1
