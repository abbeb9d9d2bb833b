import os
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from heartbeat_reading import beat, jsonl
from workbench import FIXTURES, until

from triage.analysis.failures.hang_sites import stuck_at
from triage.logs.reader import BareLogReader
from triage.session.layout import STDOUT

OPEN, DONE, CLOSED = (jsonl({"ev": kind}) for kind in ("open", "done", "closed"))
TIMEOUT, SEGFAULT, SIGNAL = (
    (FIXTURES / "faulthandler" / f"3.13-{kind}.txt").read_text() for kind in ("timeout", "segv", "signal")
)
TRACEBACK = 'Traceback (most recent call last):\n  File "repro.py", line 9, in <module>\n    step()\n{}\n'
RAISED, INTERRUPTED = TRACEBACK.format("ValueError: no good"), TRACEBACK.format("KeyboardInterrupt")
NEVER = 3600.0


def beats(stop, start=0, **fields):
    return jsonl(*(beat(i, **fields) for i in range(start, stop)))


def captured(name):
    return next(FIXTURES.rglob(name)).read_text()


class Log:
    def __init__(self, path, cleanup):
        self.path, self._cleanup = path, cleanup

    def append(self, text):
        with self.path.open("a") as file:
            file.write(text)

    def open(self, stall=NEVER, follow=True):
        self.reader = self._cleanup.enter_context(closing(BareLogReader(self.path, (), None, stall, follow)))
        return self.reader.read_all()

    def trials_of(self, text):
        self.append(text)
        return self.open(follow=False).trials

    def left_overnight(self, text):
        self.append(text)
        written = self.path.stat().st_mtime - 100 * NEVER
        os.utime(self.path, (written, written))
        return self.open().trials[-1]

    def trial_when(self, condition):
        return until(lambda: condition(trial := self.reader.poll().trials[-1]) and trial)

    def output(self, trial):
        source = self.reader.stream(trial, STDOUT)
        return source.read(0, 1 << 30).decode()


@pytest.fixture
def log(tmp_path):
    with ExitStack() as cleanup:
        yield Log(tmp_path / "run.log", cleanup)


LOOP = OPEN + beats(3)
RANKS = beats(3, rank=0) + beats(3, rank=1)
ENDINGS = {
    "empty": ("", None, "does not show how the run ended"),
    "cut short": (LOOP, None, "stops after iteration 2, at 11.5 ms each"),
    "whole": (LOOP + DONE + CLOSED, "pass", "does not show the exit status"),
    "done with nothing to close": (beats(3) + DONE, "pass", "reaches done"),
    "done but not closed": (LOOP + DONE, None, "but not closed"),
    "closed but not done": (LOOP + CLOSED, None, "does not show"),
    "one rank done": (RANKS + jsonl({"ev": "done", "rank": 0}), None, "not on rank 1"),
    "done with a code": (beats(3) + jsonl({"ev": "done", "rc": 3}), "error", "rc 3"),
    "digests differ": (beats(1, digest="aa") + beats(2, 1, digest="bb"), "mismatch", "bb"),
    "timeout": (beats(3) + TIMEOUT, "hang", "after iteration 2, at v.py:11"),
    "timeout and chatter": (LOOP + TIMEOUT + "still waiting\n", "hang", "at v.py:11"),
    "timeout and Ctrl-C": (beats(3) + TIMEOUT + "^C" + INTERRUPTED, "hang", "at v.py:11"),
    "timeout and kill": (TIMEOUT + "run.sh: line 2: 77 Killed python v.py\n", "hang", "at v.py:11"),
    "timeout at exit": (LOOP + DONE + CLOSED + TIMEOUT, "hang", "at v.py:11"),
    "timeout that recovered": (LOOP + TIMEOUT + beats(5, 3) + DONE + CLOSED, "pass", "5 iterations"),
    "slow close": (LOOP + DONE + TIMEOUT + CLOSED, "pass", "3 iterations"),
    "timeout and more work": (TIMEOUT + "all 30 pairs match\n", None, "other output follows"),
    "timeout and exception": (LOOP + TIMEOUT + RAISED, "error", "no good"),
    "dump on a signal": (LOOP + SIGNAL, None, "does not show"),
    "exception": (beats(3) + RAISED, "error", "after iteration 2: ValueError: no good"),
    "exception after closed": (LOOP + CLOSED + RAISED, "error", "no good"),
    "exception that was handled": (RAISED + LOOP + DONE + CLOSED, "pass", "3 iterations"),
    "optional import": (captured("no-torch.stderr") + "using numpy\n", None, "No module named 'torch'"),
    "Ctrl-C": (LOOP + CLOSED + INTERRUPTED, None, "interrupted"),
    "segfault": (LOOP + SEGFAULT, "crash", "Segmentation fault after iteration 2, at v.py:27"),
    "segfault before another's dump": (LOOP + SEGFAULT + TIMEOUT, "crash", "at v.py:27"),
    "the shell's word": (LOOP + "Segmentation fault (core dumped)\n", "crash", "SIGSEGV"),
    "ttnn: segfault": (captured("segfault.stderr"), "crash", "repro_grid_sample_eth.py:79 in body"),
    "ttnn: abort": (captured("abort-in-cpp-thread.stderr"), "crash", "SIGABRT; Watcher read invalid"),
    "ttnn: holds the GIL": (captured("hang-holding-gil.stderr"), "hang", "hang2.py:7"),
    "ttnn: device timeout": (captured("device-timeout.stdout"), "hang", "TIMEOUT: device timeout"),
    "ttnn: no card": (captured("no-card.stderr"), "setup", "No chips detected"),
    "ttnn: no torch": (captured("no-torch.stderr"), "setup", "No module named 'torch'"),
}


@pytest.mark.parametrize("margin", ["", "2026-12-25T04:58:41.3881234Z "], ids=["plain", "CI"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_verdict_claims_no_more_than_the_log_shows(log, ending, margin):
    text, verdict, said = ENDINGS[ending]
    (trial,) = log.trials_of("".join(margin + line for line in text.splitlines(keepends=True)))

    assert (trial.verdict, trial.end.exit_code) == (verdict, None), trial.end.reason
    assert said in trial.end.reason


def test_a_runtime_message_is_found_under_a_flood_of_chatter(log):
    flood = "polling the queue\n" * 20_000
    (trial,) = log.trials_of(beats(5000) + "TIMEOUT: device timeout\n" + flood)

    assert trial.verdict == "hang"


def test_every_distinct_dump_is_kept_and_the_last_one_tells(log):
    (trial,) = log.trials_of(beats(2) + SIGNAL + beats(4, 2) + TIMEOUT * 3 + SEGFAULT)

    assert [each.stacks[0].place.line for each in trial.evidence] == [29, 11, 27]
    assert trial.evidence[-1].stacks[0].fatal


def test_of_very_many_dumps_the_last_are_kept_whole(log):
    dumps = [TIMEOUT.replace("line 11 ", f"line {line} ") for line in range(1000)]
    (trial,) = log.trials_of(beats(2) + "".join(dumps))

    assert [each.stacks[0].raw for each in trial.evidence] == [dump.rstrip() for dump in dumps[-11:]]


def test_a_dump_is_found_wherever_the_reads_cut_it(log):
    log.append(beats(2))
    log.open()
    for character in TIMEOUT:
        log.append(character)
        trial = log.reader.read_all().trials[0]

    assert [each.stacks[0].raw for each in trial.evidence] == [TIMEOUT.rstrip()]
    assert (trial.end, trial.stalls) == (None, ())


def test_appended_runs_each_have_their_own_verdict_and_output(log):
    runs = [LOOP + TIMEOUT, OPEN + beats(5) + SEGFAULT, OPEN + beats(7) + DONE + CLOSED]
    trials = log.trials_of("".join(runs))

    assert [(each.verdict, each.heartbeats.iterations, len(each.evidence)) for each in trials] == [
        ("hang", 3, 1),
        ("crash", 5, 1),
        ("pass", 7, 0),
    ]
    assert [log.output(number) for number in (1, 2, 3)] == [runs[0], "".join(runs[:2]), "".join(runs)]


def test_a_real_writer_stalls_with_its_own_dump_and_recovers(log):
    script = """import faulthandler, sys
def wait_for_the_card():
    faulthandler.dump_traceback_later(0.01)
    sys.stdin.readline()
print("Iteration 0: 5 ms")
wait_for_the_card()
print("Iteration 1: 5 ms")
print('{"ev": "done"}')
"""
    with log.path.open("w") as file:
        log.open(stall=0.1)
        command = [sys.executable, "-u", "-c", script]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file):
            stuck = log.trial_when(lambda now: now.open_stall and stuck_at(now))
    ended = log.trial_when(lambda now: now.end)

    assert (stuck.end, stuck_at(stuck).function) == (None, "wait_for_the_card")
    assert (ended.verdict, ended.open_stall, ended.stalls[-1].recovered_at is None) == ("pass", None, False)
    assert ended.evidence[-1].stacks[0].place.function == "wait_for_the_card"


@pytest.mark.parametrize(
    ("text", "noise", "progress"),
    [(beats(3), "chatter\n" + beats(3, 2), beats(4, 3)), ("compiling\n", TIMEOUT, "linking\n")],
    ids=["heartbeats", "no heartbeats"],
)
def test_only_progress_ends_a_stall(log, text, noise, progress):
    assert log.left_overnight(text).open_stall
    log.append(noise)
    assert log.reader.read_all().trials[0].open_stall
    log.append(progress)
    (stall,) = log.reader.read_all().trials[0].stalls
    assert stall.recovered_at is not None


@pytest.mark.parametrize(
    ("text", "verdict", "stalled_in"),
    [
        (LOOP + DONE + CLOSED, "pass", None),
        (LOOP + RAISED, "error", None),
        (LOOP + SEGFAULT, "crash", None),
        (LOOP + DONE, None, "teardown"),
        (RANKS + jsonl({"ev": "done", "rank": 0}), None, "loop"),
    ],
    ids=["whole", "exception", "segfault", "never closed", "one rank behind"],
)
def test_silence_is_a_stall_unless_the_log_shows_an_end(log, text, verdict, stalled_in):
    trial = log.left_overnight(text)

    assert (trial.verdict, trial.open_stall and trial.open_stall.flagged.phase) == (verdict, stalled_in)


def test_lines_are_found_with_no_change_of_time_stamp_and_make_no_false_stall(log):
    """As on a mounted volume, which sends no events and whose clock is behind."""
    log.append("")
    log.open()
    for i in range(3):
        log.append(beats(i + 1, i))
        os.utime(log.path, (1e9, 1e9))
        (trial,) = log.reader.read_all().trials
        assert (trial.heartbeats.iterations, trial.stalls) == (i + 1, ())


@pytest.mark.parametrize("how", ["truncated", "replaced"])
@pytest.mark.parametrize(
    ("new", "sizes", "recovered"),
    [(beats(40, 3), [40], [True]), (beats(40, case="b"), [3, 40], [False])],
    ids=["carries on", "starts over"],
)
def test_a_break_is_marked_and_history_is_kept(log, how, new, sizes, recovered):
    assert log.left_overnight(beats(3)).open_stall
    if how == "replaced":
        log.path.rename(log.path.with_suffix(".1"))
        assert log.reader.read_all().trials[0].heartbeats.iterations == 3
    log.path.write_text(new)
    session = log.reader.read_all()

    assert [trial.heartbeats.iterations for trial in session.trials] == sizes
    assert [stall.recovered_at is not None for trial in session.trials for stall in trial.stalls] == recovered
    assert [f"was {how}" in notice.text for notice in session.notices] == [True]
    assert log.output(len(sizes)) == beats(3) + new


def test_a_pipe_that_closes_with_its_last_lines_recovers_and_ends(log):
    os.mkfifo(log.path)
    with os.fdopen(os.open(log.path, os.O_RDWR), "w") as writer:
        writer.write(beats(2))
        writer.flush()
        log.open(stall=0.05)
        log.trial_when(lambda now: now.open_stall and now.heartbeats.iterations)
        writer.write(beats(3, 2) + DONE.rstrip())
    trial = log.trial_when(lambda now: now.end)

    assert (trial.verdict, trial.heartbeats.iterations, trial.open_stall) == ("pass", 3, None)
    assert log.reader.poll() is log.reader.poll()
