import pytest
from heartbeat_reading import beat, jsonl, read

from triage.logs.split_runs import split_runs

OPEN, DONE = {"ev": "open"}, {"ev": "done"}


def loop(count, **fields):
    return [beat(i, **fields) for i in range(count)]


@pytest.mark.parametrize(
    ("records", "sizes"),
    [
        ([OPEN, *loop(3), OPEN, OPEN, *loop(2), DONE], [3, 0, 2]),
        ([*loop(3), OPEN, *loop(2)], [3, 2]),
        ([OPEN, *loop(3), *loop(3)], [6]),
        ([*loop(3), *loop(2), *loop(4)], [3, 2, 4]),
        ([*loop(3, case="a"), *loop(3, case="b")] * 2, [6, 6]),
        ([beat(0, rank=0), *loop(2, rank=1), *loop(2, rank=1), beat(1, rank=0)], [6]),
        ([{**OPEN, "rank": 0}, *loop(2, rank=0), {**OPEN, "rank": 1}, *loop(2, rank=1)] * 2, [4, 4]),
        ([OPEN, OPEN, *loop(2, rank=0), *loop(2, rank=1)], [4]),
        (list(map(beat, [0, 1, 0, 2, 3, 1, 4, 2, 3, 4])), [10]),
        ([], [0]),
    ],
)
def test_runs_are_told_from_cases_and_ranks(records, sizes):
    assert [run.heartbeats.iterations for run in split_runs(read(jsonl(*records)))] == sizes


def test_one_run_is_the_input_itself():
    heartbeats = read(jsonl(OPEN, *loop(3)))
    (run,) = split_runs(heartbeats)
    assert (run.heartbeats, run.start, run.end) == (heartbeats, 0, None)


def test_each_run_has_its_own_digests_mismatch_and_events():
    clean = jsonl(OPEN, *loop(3, digest="a", ref_hash="x"), DONE)
    failing = jsonl(OPEN, beat(0, digest="b"), beat(1, digest="c", MISMATCH="b"), DONE)
    first, second = split_runs(read(clean + failing))
    assert (first.start, first.end, second.start, second.end) == (0, len(clean), len(clean), None)
    (one,), (two,) = first.heartbeats.series, second.heartbeats.series
    assert ([group.value for group in one.digests], one.mismatch, one.other_hashes) == (
        ["a"],
        None,
        {"ref_hash": ("x",)},
    )
    assert ([group.value for group in two.digests], two.mismatch.iteration, two.other_hashes) == (
        ["b", "c"],
        1,
        {},
    )
    assert [(event.kind, event.iterations_before) for event in second.heartbeats.events] == [
        ("open", 0),
        ("done", 2),
    ]


def test_a_running_total_starts_again_with_each_run():
    text = jsonl(*({"i": i, "elapsed_ms": 5 * (i + 1)} for i in range(4))) * 2
    assert [run.heartbeats.series[0].columns.ms.tolist() for run in split_runs(read(text))] == [[5] * 4] * 2


@pytest.mark.parametrize(
    ("after", "runs"), [([beat(3)], 1), (loop(2), 2), ([OPEN, *loop(2)], 2), ([DONE], 1), ([], 1)]
)
def test_a_break_starts_a_run_unless_the_old_one_carries_on(after, runs):
    before = jsonl(OPEN, *loop(3))
    found = split_runs(read(before + "banner\n" + jsonl(*after)), [len(before)])
    assert [run.start for run in found] == [0, len(before)][:runs]
