"""What counts as progress, with the clock in the test's hand."""

import json

from triage.analysis.trial.progress import Progress
from triage.heartbeats.overrides import parse_overrides
from triage.heartbeats.reader import HeartbeatReader
from triage.model.plan import Arm, Plan
from triage.text.source import FileSource

PLAN = Plan("", (), (Arm("default"),), stall=10)


def lag_after(tmp_path, *timed_records):
    log, progress = tmp_path / "log", Progress(0)
    reader = HeartbeatReader({"stdout": FileSource(log)}, parse_overrides((), None))
    for now, record in timed_records:
        with log.open("a") as file:
            file.write(json.dumps(record) + "\n")
        reader.poll()
        progress.observe(reader.snapshot(), now)
    return progress.lag(PLAN)


def beat(i, **fields):
    return {"ev": "iter", "i": i, "ms": 1, **fields}


def test_each_phase_has_its_own_allowance(tmp_path_factory):
    records = [(1, {"ev": "open"}), (2, beat(0)), (3, {"ev": "done"})]
    lags = [lag_after(tmp_path_factory.mktemp("log"), *records[:count]) for count in range(4)]
    assert [(lag.phase, lag.deadline) for lag in lags] == [
        ("startup", 100),
        ("startup", 101),
        ("loop", 12),
        ("teardown", 53),
    ]


def test_a_repeated_counter_a_repeated_phase_and_an_unknown_event_are_no_progress(tmp_path):
    records = [
        (1, beat(4)),
        (2, beat(4)),
        (3, {"ev": "done", "t": 3}),
        (4, {"ev": "done", "t": 4}),
        (5, {"ev": "hm"}),
    ]
    assert lag_after(tmp_path, *records).since == 3


def test_a_result_is_progress(tmp_path):
    assert lag_after(tmp_path, (1, beat(0)), (7, {"ev": "result", "ok": True})).since == 7


def test_of_ranks_that_fall_silent_together_the_one_behind_is_named(tmp_path):
    lag = lag_after(tmp_path, (1, beat(5, rank=0)), (1.1, beat(4, rank=1)), (1.2, beat(5, rank=2)))
    assert (lag.ranks, lag.last_iteration) == (("1",), 4)


def test_a_rank_that_is_done_or_never_reports_waits_for_the_others(tmp_path):
    quiet = [(0, {"ev": "open", "rank": 2}), (1, beat(0, rank=0)), (2, {"ev": "done", "rank": 0})]
    lag = lag_after(tmp_path, *quiet, (500, beat(9, rank=1)))
    assert (lag.ranks, lag.deadline) == (("1",), 510)
