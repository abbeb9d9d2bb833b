import random

import numpy as np
import pytest
from simulated_searches import bisect_of, bisect_once, descendants, line, simulate, with_merges

from triage.searches.bisect.history import History


def bisected(parents, behaviour, seed=1, **options):
    return simulate(bisect_of(parents), lambda commit: behaviour(int(commit)), random.Random(seed), **options)


def test_sums_over_ancestors_follow_merges():
    parents = with_merges(120, random.Random(1))
    history = History(dict(reversed(parents.items())), "0", str(len(parents)))
    values = np.random.default_rng(1).random(len(history.commits))
    expected = np.full(len(values), values[0])
    for commit in parents:
        expected[[history.numbers[each] for each in descendants(parents, commit)]] += values[
            history.numbers[commit]
        ]
    assert history.sum_over_ancestors(values) == pytest.approx(expected)


def test_finds_every_commit_of_a_history_with_merges():
    parents = with_merges(30, random.Random(2), branches=3)
    for first in parents:
        bad = descendants(parents, first)
        run = simulate(bisect_of(parents), bad.__contains__, random.Random(1))
        assert (run.state.status, run.state.commit) == ("found", first)
        assert ("0", "passed") in run.trials


def test_a_failure_that_comes_one_time_in_two():
    draw, parents = random.Random(1), line(1024)
    runs = [bisect_once(draw, 0.5, parents) for _ in range(15)]
    assert sum(is_right for _, is_right in runs) >= 13
    assert sum(len(run.trials) for run, _ in runs) / 15 < 72


def test_good_commits_that_fail_less_often_do_not_mislead_it():
    draw, parents = random.Random(1), line(256)
    runs = [bisect_once(draw, 0.9, parents, good_share=0.2, other_share=0.2) for _ in range(15)]
    assert sum(is_right for _, is_right in runs) >= 14
    assert "Commits without it fail too, but less often: " in runs[0][0].state.text


def test_a_fault_that_entered_two_branches_is_found_on_one():
    parents = {"1": ["0"], "2": ["1"], "3": ["0"], "4": ["3"], "5": ["2", "4"]}
    assert bisected(parents, lambda commit: commit in (2, 4, 5)).state.commit in ("2", "4")


def test_commits_that_do_not_build_are_skipped():
    state = bisected(line(200), lambda commit: "cannot-run" if 20 <= commit < 150 else commit >= 170).state
    assert (state.status, state.commit) == ("found", "170")
    assert int(state.notes[0].split()[1]) < 6


@pytest.mark.parametrize("outcome", ["cannot-run", "other"])
def test_no_single_commit_is_named_among_those_that_cannot_be_tested(outcome):
    state = bisected(line(50), lambda commit: outcome if commit in (20, 21) else commit >= 20).state
    assert (state.status, state.commit) == ("none", None)
    assert "one of 3" in state.text
    assert "22, which fails, or one before it that could not be tested (21 and 20)" in state.text


@pytest.mark.parametrize("count", [1, 8, 300])
@pytest.mark.parametrize("rate", [1, 0.5])
def test_a_good_end_that_fails_too(count, rate):
    state = bisected(line(count), lambda commit: rate).state
    assert (state.status, state.commit) == ("none", None)
    assert state.text.startswith("The good end, 0, fails too")


def test_a_good_end_that_does_not_build_is_not_taken_for_good():
    state = bisected(line(9), lambda commit: 1 if commit else "cannot-run").state
    assert (state.status, state.commit) == ("none", None)


def test_a_bad_end_that_never_fails():
    state = bisected(line(9), lambda commit: 0).state
    assert state.status == "none"
    assert state.text.startswith("The bad end, 9, did not fail in 149 trials")


def test_a_slow_build_is_done_less_often():
    def builds(seconds):
        draw = random.Random(1)
        return sum(bisect_once(draw, 0.3, line(256), build_seconds=seconds)[0].builds for _ in range(4))

    assert 2 * builds(50) < builds(0)


def test_the_picture_narrows_and_the_time_left_falls():
    early, late = (bisected(line(1000), lambda commit: commit >= 700, cap=cap).state for cap in (2, 13))
    assert early.status == late.status == "capped"
    assert len(late.beliefs[0].probabilities) == 64
    assert max(early.beliefs[0].probabilities) < 0.1 < 0.5 < late.beliefs[0].probabilities[44]
    assert early.trials_left > late.trials_left > 0
