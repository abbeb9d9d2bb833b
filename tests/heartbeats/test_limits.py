"""Broken and oversized input costs no good record."""

from collections import Counter

import pytest
from heartbeat_reading import beat, jsonl, read

from triage.heartbeats.parse.json_scan import DEEPEST_NESTING, LONGEST_LINE
from triage.heartbeats.series.builder import MOST_DIGESTS
from triage.heartbeats.series.events import MOST_EVENTS
from triage.heartbeats.series.index import MOST_SERIES, OTHER_CASES
from triage.model.heartbeats import OTHER_VALUES


@pytest.mark.parametrize(
    "broken",
    [
        '{"ev": "iter", "i": 9, "m\n',
        '{"ev": "it',
        '{"ev": "iter", "i": ',
        '{"step": 9, "data": {"latency_ms": 1}\n',
        '{"i": ' + "9" * 5000 + ",}\n",
        '{\n  "cut": [\n    1,\n',
        "{oops}\n",
    ],
)
def test_a_broken_record_is_counted_and_its_neighbours_are_read(broken):
    heartbeats = read(jsonl(beat(0)) + broken + jsonl(beat(1), {"ev": "done"}))
    assert heartbeats.series[0].columns.i.tolist() == [0, 1]
    assert [event.kind for event in heartbeats.events] == ["done"]
    assert heartbeats.malformed == 1
    assert heartbeats.malformed_example.startswith(broken.split()[0])


def test_code_in_a_log_is_not_malformed():
    heartbeats = read("void kernel_main() {\n  run({1, 2});\n}\nConfig{a=1}\n{'a': 1}\n")
    assert (heartbeats.malformed, heartbeats.events) == (0, ())


@pytest.mark.parametrize("piece", [100_000, 1 << 30])
@pytest.mark.parametrize(("extra", "iterations"), [(0, 3), (1, 2), (LONGEST_LINE, 2)])
def test_a_line_past_the_limit_is_skipped(piece, extra, iterations):
    padding = "x" * (LONGEST_LINE + 1 - len(jsonl(beat(1, note=""))) + extra)
    heartbeats = read(jsonl(beat(0), beat(1, note=padding), beat(2)), piece=piece)
    assert (heartbeats.iterations, heartbeats.malformed) == (iterations, 3 - iterations)
    assert any("longer than" in text for text in heartbeats.warnings) == bool(extra)


@pytest.mark.parametrize(
    ("depth", "malformed"), [(DEEPEST_NESTING - 1, 0), (DEEPEST_NESTING, 1), (200_000, 1)]
)
def test_nesting_past_the_limit_is_skipped(depth, malformed):
    heartbeats = read('{"a": ' + "[" * depth + "]" * depth + "}\n" + jsonl(beat(0)))
    assert (heartbeats.iterations, heartbeats.malformed, len(heartbeats.events)) == (
        1,
        malformed,
        1 - malformed,
    )


def test_digests_past_the_limit_share_a_group():
    heartbeats = read(jsonl(*(beat(i, digest=f"{i:08x}") for i in range(MOST_DIGESTS + 50))))
    (series,) = heartbeats.series
    assert (series.digests[-1].value, series.digests[-1].count) == (OTHER_VALUES, 50)
    assert series.columns.digest_groups.max() == len(series.digests) - 1
    assert "one group" in heartbeats.warnings[0]


def test_cases_past_the_limit_are_pooled_without_a_false_mismatch():
    heartbeats = read(jsonl(*(beat(i, case=i, digest=str(i)) for i in range(MOST_SERIES + 5))))
    pooled = heartbeats.series[-1]
    assert (pooled.case, pooled.count, pooled.digests) == (OTHER_CASES, 5, ())


def test_no_flood_is_kept_whole():
    flood = jsonl({"ev": "result", "ok": False}, {"ev": "captured"}, {"level": "info"}) * (MOST_EVENTS + 5)
    heartbeats = read(flood + jsonl({"ev": "done"}))
    kinds = Counter(event.kind for event in heartbeats.events)
    assert kinds["done"] == 1
    assert max(kinds.values()) == MOST_EVENTS
    assert kinds["result"] + heartbeats.results_dropped == MOST_EVENTS + 5


def test_a_flood_of_results_loses_no_failure_and_no_phase():
    flood = jsonl({"ev": "result", "ok": True}) * (MOST_EVENTS + 7)
    heartbeats = read(flood + jsonl({"ev": "result", "ok": False}, {"ev": "done"}))
    assert [event.fields for event in heartbeats.events[-2:]] == [
        {"ev": "result", "ok": False},
        {"ev": "done"},
    ]
    assert heartbeats.results_dropped == 7
