"""Which lines are iterations, and what is read from them."""

import json
import math

import pytest
from heartbeat_reading import FIXTURES, beat, jsonl, read

from triage.model.heartbeats import DigestGroup, Mismatch

DIGEST = "9f3a61c07be2d458"


@pytest.mark.parametrize("path", sorted((FIXTURES / "shapes").iterdir()), ids=lambda path: path.name)
def test_every_sample_shape_gives_the_same_iterations(path):
    heartbeats = read(path.read_bytes())
    (series,) = heartbeats.series
    assert series.columns.i.tolist() == [0, 1, 2, 3, 4]
    assert series.columns.ms.tolist() == pytest.approx([12.5, 12.25, 40.0, 12.75, 12.0])
    assert series.digests == (DigestGroup(DIGEST, 3, 0),)
    assert series.columns.digest_rows.tolist() == [0, 2, 4]
    assert (heartbeats.events, heartbeats.malformed) == ((), 0)
    assert bool(heartbeats.warnings) == (path.name == "cumulative.jsonl")


@pytest.mark.parametrize("path", sorted((FIXTURES / "no_iterations").iterdir()), ids=lambda path: path.name)
def test_logs_and_tables_hold_no_iterations(path):
    heartbeats = read(path.read_bytes())
    assert (heartbeats.series, heartbeats.malformed) == ((), 0)


def test_native_heartbeats_are_found_among_a_runtime_log():
    data = (FIXTURES / "clean-eth.stdout").read_bytes()
    heartbeats = read(data)
    phases = [(event.kind, event.iterations_before) for event in heartbeats.events]
    assert phases == [("open", 0), ("captured", 0), ("done", 5), ("closed", 5)]
    assert all(data.startswith(b'{"ev": "iter"', at) for at in heartbeats.series[0].columns.offset)


@pytest.mark.parametrize(
    "line",
    [
        '{"iteration": "3", "durationMs": 12.5}',
        '{"step": 3.0, "step_time_s": 0.0125}',
        '{"Iter": "3/100", "Latency (us)": "12,500.0"}',
        '{"epoch": 1, "global_step": 3, "took": "12.5 ms", "tokens_per_s": 9}',
        '{"rep": 3, "timeout_ms": 500, "kernel_ns": 12500000}',
        '{"ev": "step", "i": 3, "ms": "12,5"}',
        '{"ev": "iter", "i": 3, "compile_ms": 1, "ms": 12.5}',
        "{'step': 3, 'dt': 0.0125, 'ok': True, 'loss': nan}",
        '\x1b[32mINFO\x1b[0m {x} {"i": 3, "ms": 12.5} (loop.cpp:9)',
        "iter 3/100 took 0.0125 s",
        "Epoch 1, step 3: loss 0.25, 12.5ms, eta 30s",
        "12:00:01 INFO step=3 tokens=5 ms=12.5",
        "step 3 | loss 0.2 | dt: 12.5ms | 80 it/s",
        "Trial #3 - 12500 µs",
        "iter=3 dt=0.0125",
        "i=3 ms=12.5",
        "Iteration 3: 12.5 ms max_error=0.001 timeout=60",
        "iteration    3/  500 | samples: 512 | elapsed time per iteration (ms): 12.5 | lr: 1e-4",
        "step 3: train loss 0.25, time 12.5ms",
    ],
)
def test_common_names_and_spellings_are_recognised(line):
    heartbeats = read(line)
    columns = heartbeats.series[0].columns
    assert (columns.i.tolist(), columns.ms.tolist()) == ([3], [pytest.approx(12.5)])
    assert heartbeats.warnings == ()


@pytest.mark.parametrize(
    "line",
    [
        "tests/test_ops.py::test_loop[iter-3] PASSED 12ms",
        "0.52s call     tests/test_ops.py::test_step[step=1]",
        "========= 3 passed in 0.12s =========",
        "    run(step=3, time_ms=500)",
        "RuntimeError: step 3: gave up after 500 ms",
        "E       assert step 3: 12 ms",
        "Step 1/5 : FROM ubuntu",
        "Run 3 tests in 2s",
        "diverged at iteration 3",
        "Step 3: Installing dependencies took 12 s",
        "Step 2/5 : RUN sleep 5s",
        "retrying, round 2: sleeping 5s",
        "Epoch 1:  45%|####5     | 45/100 [00:04<00:05,  1.91s/it]",
        "Epoch 1: [640/60000] loss 0.2, 12 ms",
        '{"event": "done", "iter": 5, "ms": 100}',
        '{"ok": true, "elapsed_s": 3.2}',
        '{"name": "a", "index": 0, "sha256": "aa"}\n{"name": "b", "index": 1, "sha256": "bb"}',
        '{"trial": 0, "seed": 1}',
        '{"step": "compile", "ms": 3}',
        '{"config": {"step": 1}}',
        '{"path": "weights.bin", "sha256": "9f3a"}',
        '{"ev": "result", "i": 3, "ms": 1}',
    ],
)
def test_look_alikes_are_no_iterations(line):
    assert read(line).series == ()


@pytest.mark.parametrize("tag", ["[rank1]:", "[default1]:", "[1,1]<stdout>:", " 1: ", "[rank1] RESULT "])
def test_a_launcher_tag_gives_the_rank(tag):
    heartbeats = read(tag + jsonl({"ev": "open"}) + tag + jsonl(beat(0)) + tag + jsonl(beat(0, rank=7)))
    assert [series.rank for series in heartbeats.series] == ["1", "7"]
    assert heartbeats.events[0].rank == "1"


def test_plain_lines_name_their_rank_and_case():
    heartbeats = read("rank=0 step=1,000 case=a hash=aaaa\nrank 1 step=1,000 case=b hash=bbbb\n")
    assert [(each.rank, each.case, each.last) for each in heartbeats.series] == [
        ("0", "a", 1000),
        ("1", "b", 1000),
    ]


def test_a_plain_time_with_no_unit_names_map_and_obeys_it():
    line = "Iteration 3: Time=12.5"
    assert "--map ms=Time:ms" in read(line).warnings[0]
    heartbeats = read(line, "ms=Time:ms")
    assert (heartbeats.series[0].last, heartbeats.series[0].columns.ms[0], heartbeats.warnings) == (
        3,
        12.5,
        (),
    )


def test_a_table_of_timings_is_results_until_it_is_long_or_mapped():
    rows = [{"width": 8 * n, "latency_ms": n, "hash": f"{n:04x}"} for n in range(100)]
    table = read(jsonl(*rows[:99]))
    assert (table.series, [event.fields for event in table.events]) == ((), rows[:99])
    assert "--map" in table.warnings[0]
    for loop, count in ((read(jsonl(*rows)), 100), (read(jsonl(*rows[:3]), "i=width"), 3)):
        assert (loop.iterations, loop.events, loop.warnings) == (count, (), ())


def test_counters_and_digests_are_kept_per_case():
    heartbeats = read(jsonl(*(beat(i, case=case, digest=case * 2) for i in range(3) for case in "ab")))
    assert [(each.case, each.count, each.digests) for each in heartbeats.series] == [
        ("a", 3, (DigestGroup("aa", 3, 0),)),
        ("b", 3, (DigestGroup("bb", 3, 0),)),
    ]


def test_mismatch_and_other_hashes_are_kept_apart_from_the_digest():
    records = beat(0, reference_sha256="r"), beat(1, digest="a"), beat(2, digest="b", MISMATCH="a")
    (series,) = read(jsonl(*records, beat(3, digest="c", MISMATCH="a"))).series
    assert series.mismatch == Mismatch(2, "a", "b")
    assert series.other_hashes == {"reference_sha256": ("r",)}
    assert [group.value for group in series.digests] == ["a", "b", "c"]


def test_a_repeated_counter_is_no_advance():
    (series,) = read(jsonl(*map(beat, [0, 1, 1, 1, 2]))).series
    assert (series.count, series.advances, series.last) == (5, 3, 2)


def test_iterations_without_a_counter_are_numbered_by_arrival():
    heartbeats = read(jsonl(*[{"latency_ms": 5}] * 3))
    assert heartbeats.series[0].columns.i.tolist() == [0, 1, 2]
    assert heartbeats.mapping == {"i": "order of arrival", "ms": "latency_ms (ms)"}


@pytest.mark.parametrize("odd", [None, True, "x", [1], 10**400, math.inf, math.nan])
def test_a_value_of_the_wrong_type_is_missing(odd):
    columns = read(jsonl({"ev": "iter", "i": odd, "ms": odd, "t": odd})).series[0].columns
    assert columns.i.tolist() == [0]
    assert math.isnan(columns.ms[0]) and math.isnan(columns.t[0])


@pytest.mark.parametrize("time", [1798174719.5, 1798174719500, "2026-12-25T04:58:39.5Z"])
def test_the_time_of_day_is_no_duration(time):
    columns = read(jsonl({"step": 0, "time": time})).series[0].columns
    assert columns.t.tolist() == [1798174719.5]
    assert math.isnan(columns.ms[0])


def test_a_script_that_prints_each_iteration_in_two_ways_is_counted_once():
    text = "".join(f"Running iteration {i}\nIteration {i}: 1 ms\n{jsonl(beat(i))}" for i in range(4))
    assert read(text).series[0].columns.ms.tolist() == [10, 11, 12, 13]


def test_a_closing_summary_is_a_result_and_not_the_loop():
    summary = {"step": 2, "best": 0.1}
    heartbeats = read("step 0: 1 ms\nstep 1: 2 ms\n" + jsonl(summary))
    assert heartbeats.iterations == 2
    assert [event.fields for event in heartbeats.events] == [summary]


@pytest.mark.parametrize(
    ("values", "maps", "ms", "is_noted"),
    [
        ([5, 10, 16], [], [5, 5, 6], True),
        ([5, 6, 7], [], [5, 6, 7], True),
        ([5, 10, 6], [], [5, 10, 6], False),
        ([5, 10, 16], ["ms=elapsed_ms"], [5, 10, 16], False),
        ([5, 6, 7], ["ms=elapsed_ms:total-s"], [5000, 1000, 1000], False),
    ],
)
def test_a_running_total_is_never_guessed_in_silence(values, maps, ms, is_noted):
    heartbeats = read(jsonl(*({"i": i, "elapsed_ms": value} for i, value in enumerate(values))), *maps)
    assert heartbeats.series[0].columns.ms.tolist() == ms
    assert any("--map ms=elapsed_ms:total-ms" in text for text in heartbeats.warnings) == is_noted


@pytest.mark.parametrize(
    "fields", [{"latency": 1}, {"fwd_ms": 1, "bwd_ms": 2}, {"a_hash": "1", "b_hash": "2"}]
)
def test_an_ambiguous_key_names_map(fields):
    (warning,) = read(jsonl({"step": 0, **fields})).warnings
    assert "--map" in warning


@pytest.mark.parametrize(
    "line", ['{"n": 3, "step": 9, "out": {"lag": 2500, "v": "ab"}}', "n=3 lag=2500 v=ab"]
)
def test_map_chooses_the_keys(line):
    heartbeats = read(line, "i=n", "ms=lag:us", "digest=v")
    (series,) = heartbeats.series
    assert (series.last, series.columns.ms[0], series.digests[0].value) == (3, 2.5, "ab")
    assert heartbeats.warnings == ()


def test_pattern_reads_any_line_and_leaves_phases_alone():
    text = jsonl({"ev": "open"}) + "lap 7 of b in 0.5\n"
    heartbeats = read(text, pattern=r"lap (?P<i>\d+) of (?P<case>\w) in (?P<s>\S+)")
    (series,) = heartbeats.series
    assert (series.last, series.case, series.columns.ms[0]) == (7, "b", 500)
    assert [event.kind for event in heartbeats.events] == ["open"]


def test_an_override_that_finds_nothing_says_so():
    assert '"lag"' in read(jsonl(beat(0)), "ms=lag").warnings[0]
    assert "--pattern" in read(jsonl(beat(0)), pattern="lap").warnings[0]


@pytest.mark.parametrize("margin", ["", "[rank0]: ", "2026-12-25T04:58:41.3881Z "])
def test_an_indented_object_is_one_event(margin):
    receipt = json.loads((FIXTURES / "no_iterations" / "cublas.stdout").read_text())
    receipt["rows"] = [{"text": "a } in a string"}, [1, 2], {}]
    lines = ["banner", *json.dumps(receipt, indent=2).splitlines(), "bye"]
    heartbeats = read("".join(f"{margin}{line}\n" for line in lines))
    assert [(event.kind, event.fields) for event in heartbeats.events] == [(None, receipt)]
    assert heartbeats.malformed == 0


@pytest.mark.parametrize("indent", [None, 2])
def test_iterations_are_read_from_an_array(indent):
    heartbeats = read(json.dumps([beat(0), beat(1)], indent=indent))
    assert (heartbeats.iterations, heartbeats.malformed) == (2, 0)


def test_a_kind_is_read_in_any_case_and_with_spaces():
    heartbeats = read(jsonl({"ev": " Iter ", "i": 0}, {"ev": "RESULT", "ok": False}, {"ev": "Done"}))

    assert (heartbeats.iterations, [event.kind for event in heartbeats.events]) == (1, ["result", "done"])


def test_a_loop_under_an_event_name_of_its_own_is_pointed_out():
    own = "".join(json.dumps({"ev": "replay", "i": i, "ms": 2.5}) + "\n" for i in range(3)).encode()
    (warning,) = read(own).warnings
    assert '"replay"' in warning
    assert "--map i=i" in warning
    assert read(own + b'{"ev": "iter", "i": 0, "ms": 1}\n').warnings == ()


@pytest.mark.parametrize(
    "line", ["Iteration 3: 12500 µs case={}", '{{"i": 3, "Latency (µs)": 12500, "case": "{}"}}']
)
def test_a_log_saved_as_windows_1252_keeps_its_unit_and_its_cases(line):
    heartbeats = read("".join(line.format(case) + "\n" for case in "éè").encode("cp1252"))
    assert [series.columns.ms.tolist() for series in heartbeats.series] == [[12.5], [12.5]]
