import pytest

from triage.analysis.stacks.collectives import Collective, RankCalls, collective_finding
from triage.devices.tt_triage import parse_report
from triage.model.finding import ANSWER

CALLS = {
    "a": ("all_reduce", "Float[1]", 9),
    "b": ("all_reduce", "Float[64]", 11),
    "B": ("all_reduce", "Half[64]", 11),
    "c": ("broadcast", "Long[2]", 13),
    "x": ("barrier", "", 20),
}


def rank(number, letters, exit=None):
    """Each letter is a call. Those after a bar have not finished."""
    done = len(letters.partition("|")[0])
    rows = (CALLS[letter] for letter in letters.replace("|", ""))
    calls = tuple(
        Collective(at + 1, op, data, at < done, (f"/src/train.py:{line}",))
        for at, (op, data, line) in enumerate(rows)
    )
    return RankCalls(str(number), {"0": calls}, exit=exit)


@pytest.mark.parametrize(
    ("usual", "odd", "said"),
    [
        ("ababa|b", "ababa|ab", "rank 1 skipped the `all_reduce` of train.py:11; ranks 0 and 2 wait in it"),
        ("abcabca|bc", "abcabca|cb", "rank 1 called the `broadcast` of train.py:13 before the `all_reduce`"),
        ("ababa|b", "ababa|B", "rank 1 gave Half[64] to the `all_reduce` of train.py:11, and ranks 0 and 2"),
        ("ababa|b", "ababa|x", "rank 1 called the `barrier` of train.py:20, where ranks 0 and 2 called"),
    ],
)
def test_the_vote_names_the_rank_and_what_it_did(usual, odd, said):
    found = collective_finding([rank(0, usual), rank(1, odd), rank(2, usual)])
    assert found.text.replace("{step}", "").startswith(said)
    assert (found.rank, found.line, found.priority) == ("1", 11, ANSWER)


def test_of_two_ranks_that_disagree_neither_is_blamed():
    found = collective_finding([rank(0, "ababa|b"), rank(1, "ababa|a")])
    assert found.rank is None
    assert "Uneven inputs" in found.remedy


def test_a_rank_that_ended_early_gets_both_counts():
    found = collective_finding([rank(0, "ababa", "raised"), rank(1, "abab", "clean")])
    assert found.text.startswith("rank 1 ended early, after 4 collectives, and rank 0 went on to number 5")


def test_a_rank_that_is_only_late_leaves_the_answer_to_the_stacks():
    found = collective_finding([rank(0, "aba|b"), rank(1, "aba"), rank(2, "aba|b")])
    assert (found.rank, found.priority < ANSWER) == ("1", True)


@pytest.mark.parametrize(
    "ranks",
    [
        [rank(0, "aba|b"), rank(1, "aba|b")],
        [rank(0, "abab", "clean"), rank(1, "abab", "raised")],
        [rank(0, "aba|b"), rank(1, "aba", "raised")],
        [rank(0, "abab"), rank(1, "aba")],
    ],
    ids=["all wait alike", "equal counts", "one raised for its own reason", "nobody waits"],
)
def test_ranks_that_are_in_step_name_no_one(ranks):
    assert collective_finding(ranks) is None


def test_the_chips_of_a_mesh_that_lag_are_read():
    text = (
        "Op Id,Op Name,Devices\n12,AllGather,0\n11,Matmul,1\n\n"
        "R\\C,C0,C1\n0,(Device 0)\\n12: AllGather,T1:N2 (Device 1)\\n[!] 11: Matmul\n"
    )
    first, second = parse_report(text)
    assert (first.name, first.details["lagging chips"]) == ("Matmul", "1")
    assert "lagging chips" not in second.details
