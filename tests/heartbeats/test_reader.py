"""Several streams, read while they grow."""

import random

import pytest
from heartbeat_reading import beat, everything_in, jsonl

from triage.heartbeats.overrides import Overrides
from triage.heartbeats.reader import HeartbeatReader
from triage.text.source import FileSource

FILE, STDOUT, STDERR = STREAMS = ("heartbeats.jsonl", "stdout", "stderr")
OPEN, DONE = {"ev": "open"}, {"ev": "done"}
BEATS = [beat(i, t=1000 + i, **({"digest": "aa"} if i % 10 == 0 else {})) for i in range(60)]
RUN = [OPEN, *BEATS, DONE]

WAYS_TO_WRITE_ONE_RUN = {
    "file only": {FILE: jsonl(*RUN)},
    "stderr only": {STDERR: jsonl(*RUN), STDOUT: "chatter\n"},
    "both": {FILE: jsonl(*RUN), STDOUT: "chatter\n".join(map(jsonl, RUN))},
    "file cut short": {FILE: jsonl(*RUN[:20]), STDOUT: jsonl(*RUN)},
    "some on stdout": {FILE: jsonl(*RUN), STDOUT: jsonl(*BEATS[::7])},
    "alternating": {FILE: jsonl(*RUN[::2]), STDOUT: jsonl(*RUN[1::2])},
    "overlapping": {FILE: jsonl(*RUN[:40]), STDOUT: jsonl(*RUN[25:])},
    "phases in the file": {FILE: jsonl(OPEN, DONE), STDOUT: jsonl(*BEATS)},
    "digests on stdout": {
        FILE: jsonl(OPEN, *({**each, "digest": None} for each in BEATS), DONE),
        STDOUT: jsonl(*({**each, "ms": None} for each in BEATS[::10])),
    },
}


class Trial:
    def __init__(self, folder):
        self.folder = folder

    def write(self, stream, text):
        with open(self.folder / stream, "a") as file:
            file.write(text)

    def reader(self):
        return HeartbeatReader({name: FileSource(self.folder / name) for name in STREAMS}, Overrides())

    def finished(self):
        reader = self.reader()
        reader.finish()
        return reader.snapshot()

    def watch(self, texts, rng):
        """Writes the streams in random pieces, and returns a snapshot from after each."""
        reader, left, snapshots = self.reader(), dict(texts), []
        while left:
            stream, length = rng.choice(sorted(left)), rng.randrange(1, 400)
            self.write(stream, left[stream][:length])
            left = {name: text[length:] if name == stream else text for name, text in left.items()}
            left = {name: text for name, text in left.items() if text}
            reader.poll()
            snapshots.append(reader.snapshot())
        reader.finish()
        return [*snapshots, reader.snapshot()]


@pytest.fixture
def trial(tmp_path):
    return Trial(tmp_path)


def advances(heartbeats):
    return sum(series.advances for series in heartbeats.series)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("way", WAYS_TO_WRITE_ONE_RUN)
def test_each_record_counts_once_and_live_reading_ends_as_the_files_read(trial, way, seed):
    snapshots = trial.watch(WAYS_TO_WRITE_ONE_RUN[way], random.Random(seed))
    (series,) = snapshots[-1].series
    assert series.columns.i.tolist() == list(range(60))
    assert series.columns.ms.tolist() == [each["ms"] for each in BEATS]
    assert [(group.value, group.count) for group in series.digests] == [("aa", 6)]
    assert [(event.kind, event.iterations_before) for event in snapshots[-1].events] == [
        ("open", 0),
        ("done", 60),
    ]
    assert (series.count, series.advances, series.last) == (60, 60, 59)
    assert everything_in(snapshots[-1]) == everything_in(trial.finished())
    assert list(map(advances, snapshots)) == sorted(map(advances, snapshots))


def test_a_copy_that_comes_very_late_is_no_progress(trial):
    text = "".join(f'{{"ev": "iter", "i": {i}}}\n' for i in range(100_000))
    reader = trial.reader()
    trial.write(STDOUT, text)
    reader.poll()
    trial.write(FILE, text)
    while reader.poll(300_000):
        assert advances(reader.snapshot()) == 100_000
    trial.write(FILE, jsonl(beat(100_000)))
    reader.poll()
    assert advances(reader.snapshot()) == 100_001


def test_stderr_gives_way_without_taking_progress_back(trial):
    reader = trial.reader()
    seen = []
    for stream, records in [
        (STDERR, BEATS[:9]),
        (STDOUT, BEATS[:1]),
        (STDERR, BEATS[9:]),
        (STDOUT, BEATS[1:2]),
    ]:
        trial.write(stream, jsonl(*records))
        reader.poll()
        seen.append((reader.snapshot().stream, reader.snapshot().iterations, advances(reader.snapshot())))
    assert seen == [(STDERR, 9, 9), (STDOUT, 1, 9), (STDOUT, 1, 9), (STDOUT, 2, 10)]


def test_ranks_tagged_on_stdout_are_not_counted_again_from_the_file(trial):
    for record in BEATS:
        for rank in (0, 1):
            trial.write(FILE, jsonl({**record, "ms": rank}))
            trial.write(STDOUT, f"[rank{rank}]:" + jsonl({**record, "ms": rank}))
    assert [(series.rank, series.count) for series in trial.finished().series] == [("0", 60), ("1", 60)]


def test_equal_results_in_one_stream_are_all_kept(trial):
    for stream in (FILE, STDOUT):
        trial.write(stream, jsonl({"ev": "result", "ok": True}) * 3)
    assert len(trial.finished().events) == 3


def test_a_snapshot_never_changes_and_is_reused_until_there_is_news(trial):
    reader = trial.reader()
    trial.write(STDOUT, jsonl(*RUN[:5]))
    reader.poll()
    first = reader.snapshot()
    contents = everything_in(first)
    trial.write(STDOUT, "chatter\n" + jsonl(RUN[5])[:10])
    reader.poll()
    assert reader.snapshot() is first
    trial.write(STDOUT, jsonl(*RUN[5:])[10:])
    reader.poll()
    assert reader.snapshot().iterations == 60
    assert everything_in(first) == contents


def test_a_poll_keeps_to_its_budget(trial):
    trial.write(STDOUT, jsonl(*RUN))
    reader = trial.reader()
    assert reader.poll(100)
    assert (reader.bytes_read, reader.bytes_total) == (100, len(jsonl(*RUN)))
    assert not reader.poll()
    assert reader.bytes_read == reader.bytes_total


@pytest.mark.parametrize(("cut", "iterations", "malformed"), [(1, 2, 0), (5, 1, 1)])
def test_a_last_line_with_no_newline_waits_for_the_finish(trial, cut, iterations, malformed):
    trial.write(FILE, jsonl(*BEATS[:2])[:-cut])
    reader = trial.reader()
    reader.poll()
    assert (reader.snapshot().iterations, reader.snapshot().malformed) == (1, 0)
    reader.finish()
    assert (reader.snapshot().iterations, reader.snapshot().malformed) == (iterations, malformed)
