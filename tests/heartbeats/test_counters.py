"""Progress is found by how numbers behave, whatever the words around them."""

import math
import random

import numpy as np
import pytest
from heartbeat_reading import beat, everything_in, jsonl, read

from triage.heartbeats.vectorized.sampler import FREE_LINES
from triage.logs.split_runs import split_runs


def lines(template, numbers=range(1, 41), **fields):
    def stamp(n):
        return f"09:{n // 240:02d}:{n // 4 % 60:02d}.{n % 4 * 250:03d}"

    return "".join(
        template.format(n=n, stamp=stamp(n), **{name: value(n) for name, value in fields.items()}) + "\n"
        for n in numbers
    )


def median_ms(heartbeats):
    ms = heartbeats.series[0].columns.ms
    return None if np.isnan(ms).all() else round(float(np.nanmedian(ms)), 3)


LOOPS = {
    "{n} / 500": None,
    "frobnicated {n} widgets": None,
    "worker 3 has served {n} requests": None,
    "{n}: loss 0.25": None,
    "[{n}]\ttrain-rmse:0.25": None,
    "{n}\timages/sec: 128.3": None,
    "wrote frame_of_video img_{n:05d}.png": None,
    "Repeating all tests (iteration {n}) . . .": None,
    '{{"sample": {n}, "loss": 0.25}}': None,
    "Epoch 7 [{n}/60000] loss: 0.25": None,
    "[titan] 2026-01-05 {stamp} - INFO - \x1b[31mstep: {n:2}  \x1b[32mloss: 8.9  memory: 41.2GiB(52%)": 250,
    "I0105 {stamp} 7948 solver.cpp:189] Iteration {n}, loss = 0.3": 250,
    "epoch 0, iteration {n}/109 | global_step: {n} | train_step_timing in s: 0.25 | consumed: 32": 250,
    "iteration {n:8d}/  500 | elapsed time per iteration (ms): 250.0 | number of nan iterations: 0 |": 250,
    "Epoch(train) [1][{n}/7330] eta: 1:02:03 data_time: 0.0100 time: 0.2500 memory: 4000": 250,
    "| epoch 1 | {n}/2983 batches | ms/batch 250.00 | loss 7.6": 250,
    "step {n} loss nan 4.00 it/s": 250,
    "{n}/100 ━━━━━━━━━━ 3s 250ms/step - loss: 0.5": 250,
    "\rtrain:  4%|▍    | {n}/400 [00:01<00:08,  4.00it/s, loss=0.3]": 250,
    "\r{n}it [00:01,  2.50s/it]": 2500,
}


@pytest.mark.parametrize("template", LOOPS)
def test_a_rising_number_is_a_loop_with_a_plausible_latency_or_none(template):
    heartbeats = read(lines(template))
    assert (heartbeats.series[0].count, heartbeats.series[0].last) == (40, 40)
    assert median_ms(heartbeats) == LOOPS[template]
    assert heartbeats.mapping["iterations"].startswith("lines like: ")


@pytest.mark.parametrize("template", LOOPS)
def test_the_fast_path_finds_the_same_loop(template):
    data = lines(template, range(1, 1500)) + lines("GPU 0: 61 C, queue {q}", q=lambda n: n * 7 % 5)
    assert everything_in(read(data)) == everything_in(read(data, piece=2000))


@pytest.mark.parametrize(
    "template",
    [
        "{stamp} still here",
        "uptime: {n}",
        "alive for {n} s",
        "mem: rss={n} MB",
        "memory (MB): {n}",
        "allocated_bytes={n}",
        "now 17981968{n:02d}",
        "GPU {n}: ready",
        "Rank {n} initialized",
        '  File "train.py", line {n}, in forward',
        "frame #{n}: c10::Error + 0x57 (0x7f3e8c6cf640 in libc10.so)",
        "util {n}%",
    ],
)
def test_a_clock_a_reading_or_a_name_is_no_counter(template):
    heartbeats = read(lines(template))
    assert (heartbeats.series, heartbeats.counters) == ((), ())


@pytest.mark.parametrize(
    "template",
    ["Waiting for the core, try {n}", "\rLoading checkpoint shards: 9%|# | {n}/40 [00:01<00:08, 4.00it/s]"],
)
def test_retries_and_loading_are_signs_of_life_but_no_loop(template):
    heartbeats = read(lines(template))
    assert (heartbeats.series, [counter.shows for counter in heartbeats.counters]) == ((), ["waiting"])


def test_a_number_that_wanders_is_no_loop():
    rng = random.Random(0)
    assert read(lines("queue depth {q}", range(300), q=lambda _: rng.randrange(50))).series == ()


def test_banners_and_validation_lines_that_repeat_a_number_are_no_iterations():
    text = "Training starts at step 1\nstep 0: val loss 4.2, 900 ms\n"
    for n in range(1, 21):
        text += f"step {n}: loss 0.5, 10 ms\n"
        if n % 5 == 0:
            text += f"step {n}: val loss 4.2, 900 ms\nSave : Rank: 0 : Iteration: {n} : duration: 0.016s\n"
    (series,) = read(text).series
    assert (series.columns.i.tolist(), set(series.columns.ms)) == (list(range(1, 21)), {10})


def test_a_line_with_other_fields_that_fills_a_gap_is_an_iteration():
    text = lines("step {n} | loss 0.5 {norm}| 10 ms", norm=lambda n: "" if n in (1, 7, 40) else "| norm 2.0 ")
    assert read(text).series[0].columns.i.tolist() == list(range(1, 41))


def test_validation_records_in_json_are_no_iterations():
    records = [{"step": n // 2, "val_loss" if n % 2 else "loss": 0.5} for n in range(20)]
    assert read(jsonl(*records)).iterations == 10


def test_a_digest_on_a_line_of_its_own_is_kept():
    (series,) = read(
        lines("Iteration {n}: 10 ms\nstep {n} hash={h}", h=lambda n: "bbbb" if n == 9 else "aaaa")
    ).series
    assert (series.count, set(series.columns.ms), [group.count for group in series.digests]) == (
        40,
        {10},
        [39, 1],
    )


def bar(description, total, drawn):
    return "".join(f"\r{description}:  50%|##  | {n}/{total} [00:01<00:01, 10.00it/s]" for n in drawn) + "\n"


def test_a_bar_counts_its_steps_and_wins_over_the_summary_of_its_epoch():
    text = "".join(bar("train", 50, [0, 20, 50, 50]) + f"Epoch {epoch} done in 5.0s\n" for epoch in range(3))
    (run,) = split_runs(read(text))
    assert (run.heartbeats.iterations, run.heartbeats.series[0].last, median_ms(run.heartbeats)) == (
        150,
        50,
        100,
    )


def test_a_finished_bar_gives_way_to_the_loop_after_it():
    assert read(bar("prepare", 500, range(501)) + bar("train", 90, range(8))).series[0].last == 7


def test_an_inner_loop_of_a_log_starts_no_new_run():
    text = "".join(
        f"Processing batch {batch}\n" + lines("Iteration {n}: 20 ms", range(5)) for batch in range(3)
    )
    assert [run.heartbeats.iterations for run in split_runs(read(text))] == [15]


@pytest.mark.parametrize("first", [1, 5000])
@pytest.mark.parametrize(
    "template",
    [
        "step:{n}/9000 train_time:{ms}ms step_avg:101.00ms",
        "step {n} | loss 0.5 | {s:.3f}s",
        '{{"step": {n}, "train_time_ms": {ms}}}',
    ],
)
def test_a_running_total_gives_the_time_of_one_step(template, first):
    text = lines(template, range(first, first + 300, 10), ms=lambda n: 101 * n, s=lambda n: 0.101 * n)
    assert median_ms(read(text)) == pytest.approx(101)


def test_a_total_that_is_set_back_after_the_warm_up_is_still_one():
    assert (
        median_ms(read(lines("step:{n} train_time:{ms}ms", ms=lambda n: 101 * (n - 10 if n > 10 else 9 * n))))
        == 101
    )


def test_a_duration_that_creeps_up_is_no_total():
    assert median_ms(read(lines("iter {n}: time {ms}ms", range(41), ms=lambda n: 800 + n))) == 820


def test_the_time_of_day_is_no_duration_and_a_coarse_clock_is_averaged():
    text = lines("step {n} Start time: {t}s", range(400), t=lambda n: 1798196890 + n // 10)
    assert median_ms(read(text)) == 100
    assert math.isnan(read("Iteration 1: Start time: 1798196890.991s hash=abcd").series[0].columns.ms[0])


def test_lines_that_start_with_their_number_are_no_ranks():
    (series,) = read(lines("{n}: Iteration {n}: 1 ms hash=abcd")).series
    assert (series.rank, series.count) == (None, 40)
    assert (
        len(read(lines("0: Iteration {n}: 1 ms\n1: Iteration {n}: 1 ms\n2: Iteration {n}: 1 ms")).series) == 3
    )


def test_declared_heartbeats_leave_other_counters_unread():
    heartbeats = read(jsonl({"ev": "open"}) + lines("compiled {n} kernels"))
    assert (heartbeats.basis, heartbeats.series, heartbeats.counters) == ("declared", (), ())


@pytest.mark.parametrize("stray", [{"i": 2, "ms": 1}, {"ev": "itr", "i": 2, "ms": 1}])
def test_a_record_that_lacks_or_misspells_its_ev_is_counted_in_a_note(stray):
    (warning,) = read(jsonl(beat(0), beat(1), stray, beat(3))).warnings
    assert "1 record" in warning


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("step 3 | loss=nan | 10 ms", ["nan"]),
        ("iter 60: loss inf, time 810ms", ["nan"]),
        ("tensor([0.1, nan])", ["nan"]),
        ("PCC 0.71 FAILED", ["FAILED"]),
        ("number of nan iterations: 0 | INFO infer", []),
        ("no NaN found, max_norm=inf, 0 FAILED", []),
    ],
)
def test_the_first_nan_and_a_printed_failure_are_kept(line, found):
    assert read(f"{line}\n{line} again").suspect_lines == dict.fromkeys(found, line)


def test_a_loop_is_counted_whole_among_very_much_chatter():
    rng = random.Random(0)
    chatter = [
        "".join(rng.choices("abcdefgh  ", k=rng.randrange(20, 60))) + "\n" for _ in range(2 * FREE_LINES)
    ]
    text = "".join(
        f"frobnicated {n} widgets\n" + "".join(chatter[n * 100 : n * 100 + 100]) for n in range(200)
    )
    assert read(text, piece=100_000).iterations == 200
