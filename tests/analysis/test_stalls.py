"""When inferred progress flags a stall and ends a trial, with the clock in the test's hand."""

import random

import pytest

from triage.analysis.trial.stalls import StallDetector
from triage.heartbeats.overrides import Overrides
from triage.heartbeats.reader import HeartbeatReader
from triage.model.plan import Arm, Plan

SET = Plan("", (), (Arm("default"),), stall=10, stall_given=True)
DEFAULT = Plan("", (), (Arm("default"),))


class Stream:
    data = b""

    def size(self):
        return len(self.data)

    def read(self, offset, length):
        return self.data[offset : offset + length]


def watch(output_at, seconds, plan=SET):
    """When it was first flagged, and when it was a hang. `output_at` gives each second's output."""
    streams = {"stdout": Stream(), "stderr": Stream()}
    reader, detector, flagged = HeartbeatReader(streams, Overrides()), StallDetector(1, 0), None
    for now in range(1, seconds):
        texts = output_at(now) or ""
        texts = (texts, "") if isinstance(texts, str) else texts
        for stream, text in zip(streams.values(), texts, strict=True):
            stream.data += text.encode()
        reader.poll()
        detector.observe(reader.snapshot(), any(texts), now)
        detector.recovery(plan, now, now)
        if detector.is_due(plan, now):
            flagged = flagged or detector.flag(plan, now, now).t
            detector.flag(plan, now, now)
        if detector.is_hung(plan, now):
            return flagged, now
    return flagged, None


def bar(n, total=900):
    return f"\r 10%|#   | {n}/{total} [00:01<00:08,  1.00it/s]"


COUNTERS = [
    "Iteration {n}: 12.5 ms\n",
    "step {n} | loss={loss} | 100.1 ms\n",
    "09:00:00 INFO step: {n}  loss: {loss}  memory: 41.2GiB\n",
    "Training epoch 0, iteration {n}/9000 | loss: {loss} | train_step_timing in s: 0.1\n",
    '{{"step": {n}, "dt": 0.1}}\n',
    "{{'loss': {loss}, 'epoch': {n}.25}}\n",
    "{n} / 9000\n",
    "handled {n} requests\n",
    "Epoch {n} done in 5.0s\n",
    bar("{n}", 9000),
]
CHATTER = [
    "mem: rss={rising} MB\n",
    "uptime {now} s, load 0.5\n",
    "2026-01-05 09:{minute:02d}:{second:02d} watchdog: all is well\n",
    "Avg generation throughput: {reading}.5 tokens/s, GPU KV cache usage: {reading}%\n",
    "GPU 0: {reading} C\nGPU 1: {reading} C\n",
    "Saving checkpoint at step 5\n",
]
FROZEN_AT = 60


def random_run(seed, is_frozen):
    """One of two or three counters pauses for far longer than the allowance, while the others go on."""
    rng = random.Random(seed)
    counters, chatter = rng.sample(COUNTERS, rng.randint(2, 3)), rng.sample(CHATTER, rng.randint(1, 3))
    streams = {text: rng.randrange(2) for text in (*counters, *chatter)}
    periods, counts = {text: rng.randint(1, 3) for text in counters}, dict.fromkeys(counters, 0)
    pause, nan_from = range(start := rng.randint(1, 50), start + rng.randint(20, 45)), rng.randint(1, 60)

    def output_at(now):
        texts = ["", ""]
        for text in counters:
            is_still = (is_frozen and now > FROZEN_AT) or (text == counters[0] and now in pause)
            if not is_still and now % periods[text] == 0:
                counts[text] += 1
                texts[streams[text]] += text.format(n=counts[text], loss="nan" if now >= nan_from else 0.5)
        for text in chatter:
            readings = {
                "rising": 300 + now,
                "reading": rng.randrange(99),
                "minute": now // 60,
                "second": now % 60,
            }
            texts[streams[text]] += text.format(now=now, **readings) if rng.random() < 0.7 else ""
        return texts

    return output_at


def test_a_healthy_run_is_never_a_hang_and_the_same_run_frozen_always_is():
    for seed in range(30):
        assert watch(random_run(seed, is_frozen=False), 110)[1] is None, seed
        assert FROZEN_AT < (watch(random_run(seed, is_frozen=True), 110)[1] or 0) <= FROZEN_AT + 16, seed


def test_a_retry_counter_keeps_a_flagged_trial_alive():
    assert watch(lambda now: f"Iteration {now}: 1 ms\n" if now < 5 else f"retry {now}\n", 99) == (14, None)


def test_declared_heartbeats_keep_the_strict_rule():
    assert watch(lambda now: (f'{{"ev": "iter", "i": {min(now, 5)}}}\n', bar(now)), 99) == (15, 20)


@pytest.mark.parametrize("line", [bar("{n}", 4), "prepared {n} of 4\n", "Iteration {n}/4: 1 ms\n"])
def test_the_silence_after_a_total_gets_the_startup_allowance(line):
    assert watch(lambda now: now <= 4 and line.format(n=now), 200) == (104, 109)


def test_a_loop_after_a_finished_bar_gets_the_loops_allowance():
    assert (
        watch(lambda now: ("", bar(now, 30)) if now <= 30 else now < 36 and f"did {now} things\n", 99)[1]
        == 50
    )


def test_inferred_progress_ends_no_trial_sooner_unless_stall_was_given():
    assert watch(lambda now: now <= 5 and bar(now), 700, DEFAULT) == (65, 635)
    assert watch(lambda now: bar(now) if now <= 5 else now < 50 and "hello\n", 700, DEFAULT) == (65, 679)
    assert watch(lambda now: now <= 5 and f"Iteration {now}: 1 ms\n", 700, DEFAULT) == (65, 95)


@pytest.mark.parametrize(
    "line", ["Iteration {n}: 1 ms rank={rank}\n", '{{"ev": "iter", "i": {n}, "rank": {rank}}}\n']
)
def test_ranks_one_after_the_other_share_a_clock(line):
    assert watch(lambda now: line.format(n=now % 40, rank=now // 40), 110) == (None, None)


def test_ranks_that_take_turns_each_have_a_clock():
    line = '{{"ev": "iter", "i": {}, "rank": {}}}\n'
    assert watch(lambda now: line.format(now, 0) + line.format(min(now, 9), 1), 99) == (19, 24)
