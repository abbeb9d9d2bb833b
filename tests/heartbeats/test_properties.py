"""Seeded properties: the fast path changes no result, and neither does the place where a read ends."""

import json
import random

import pytest
from heartbeat_reading import beat, everything_in, jsonl, read

from triage.heartbeats.overrides import Overrides
from triage.heartbeats.parse.line import LineParser
from triage.heartbeats.reader import HeartbeatReader
from triage.text.source import BytesSource

# Too short for the fast path, so reading in such pieces is the general path alone.
SMALL_PIECE = 2000

TEMPLATES = [
    '{{"ev": "iter", "i": {i}, "ms": {x}, "t": 1798174719.{n}}}',
    '{{"ev":"iter","i":{i},"ms":{x},"digest":"{h}","MISMATCH":"{h}","rank":{r},"case":"c{r}"}}',
    '{{"ev": "iter", "i": {i}, "ms": null, "digest": {n}, "ref_sha256": "{h}", "k{r}": [{n}, -{x}]}}',
    '[rank{r}]: 04:58:{n} {{"step": "{i}", "data": {{"latency_us": "{x}", "sha256": "{h}"}}}} (a.cpp:{n})',
    '\x1b[3{r}m{r}: {{"iter": {i}, "dt": {x}e-0{r}, "time": "2026-12-25T04:58:0{r}.{n}Z"}}\x1b[0m',
    '{{"trial": {i}, "elapsed": {i}.{n}, "ev": "tick"}}',
    '{{"latency": "{x} ms"}}',
    "[{r},{r}]<stdout>:Iteration {i}/9000: \x1b[1m{x}\x1b[0m ms sha256=0x{h}",
    "step={i} hash={h} ms={x}",
    "{{'step': {i}, 'dt': {x}, 'hash': '{h}', 'ok': True, 'loss': nan, 'case': None}}",
    "✓ rank {r} round {i} | case=c{r} loss {x} | {x} µs → md5 {h}",
    'é {{"event": "iter", "n": {n}, "Time": {x}, "note": "日本 {n}"}}',
    "i={i} time={x}",
    "Running iteration {i}",
]
INTRUDERS = [
    "",
    "log {n}",
    '{{"ev": "open"}}',
    '{{\n  "a": [\n    {n}\n  ]\n}}',
    '{{\n  "cut": 1,',
    "é {{'a'}}",
]


def fill(template, rng, i):
    n, h = rng.randint(100, 999), f"{rng.choice([7, rng.getrandbits(32)]):08x}"
    return template.format(i=1000 + i, x=f"{rng.uniform(10, 99):.2f}", n=n, h=h, r=rng.randrange(3))


def damaged(line, rng):
    """The same length where it can be, so that the line meets its neighbours' layout."""
    at = rng.randrange(len(line))
    return line[:at] + rng.choice(["", *'0019ae.-" \\{}:,\x00é']) + line[at + 1 :]


def messy_stream(rng, templates, count):
    lines = []
    for i in range(count):
        line = fill(rng.choice(templates), rng, i)
        lines.append(damaged(line, rng) if rng.random() < 0.15 else line)
        if rng.random() < 0.03:
            lines.append(fill(rng.choice(INTRUDERS), rng, i))
    return rng.choice(["\n", "\r\n"]).join(lines).encode()


def random_number(rng):
    value = rng.random() * 10 ** rng.choice([-7, 0, 1, 1, 1, 2, 9])
    return rng.choice([value, round(value, 2), round(value, 3), round(value, 13), int(value), -value])


@pytest.mark.parametrize("seed", range(3))
def test_the_parser_equals_json_loads_line_by_line(seed):
    rng = random.Random(seed)
    lines = []
    for _ in range(12_000):
        digest = {"digest": f"{rng.getrandbits(6):016x}"} if rng.random() < 0.2 else {}
        counter = rng.randrange(10 ** rng.choice([3, 3, 3, 18]))
        line = json.dumps(beat(counter, ms=random_number(rng), **digest, t=round(1.7e9 + rng.random(), 3)))
        lines.append(line[: rng.randrange(2, len(line))] if rng.random() < 0.01 else line)
    records = [json.loads(line) for line in lines if line.endswith("}")]

    heartbeats = read("\n".join(lines))

    (series,) = heartbeats.series
    for key in ("i", "ms", "t"):
        assert getattr(series.columns, key).tolist() == [record[key] for record in records]
    digests = [series.digests[group].value for group in series.columns.digest_groups]
    assert dict(zip(series.columns.digest_rows.tolist(), digests, strict=True)) == {
        row: record["digest"] for row, record in enumerate(records) if "digest" in record
    }
    assert heartbeats.malformed == len(lines) - len(records)


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_fast_path_reads_most_lines_and_equals_the_general_path(template, monkeypatch):
    data = messy_stream(random.Random(template), [template], 1500)
    expected = everything_in(read(data, piece=SMALL_PIECE))
    parse, general_lines = LineParser.parse, []
    monkeypatch.setattr(LineParser, "parse", lambda *args: general_lines.append(parse(*args)))
    assert everything_in(read(data)) == expected
    assert len(general_lines) < 750


def test_a_table_that_grows_into_a_loop_reads_the_same_in_any_pieces():
    data = messy_stream(random.Random(0), ['{{"width": {n}, "latency_ms": {x}}}'], 1500)
    expected = everything_in(read(data, piece=SMALL_PIECE))
    assert expected["series"]
    assert everything_in(read(data, piece=9000)) == everything_in(read(data)) == expected


@pytest.mark.parametrize("seed", range(6))
def test_the_size_of_a_read_changes_nothing(seed):
    rng = random.Random(seed)
    data = messy_stream(rng, rng.sample(TEMPLATES, 3), 1200)
    expected = everything_in(read(data))
    for piece in (rng.randrange(100, SMALL_PIECE), rng.randrange(8000, 30_000)):
        assert everything_in(read(data, piece=piece)) == expected


def test_cutting_the_stream_at_any_byte_changes_nothing():
    rng = random.Random(0)
    lines = [fill(template, rng, i) for i, template in enumerate(TEMPLATES[:2] + INTRUDERS + TEMPLATES[-3:])]
    data = ("\ufeff" + "\r\n".join(lines) + "\n" + jsonl(beat(5, case="日本"))[:-1]).encode()
    expected = everything_in(read(data))
    for cut in range(1, len(data)):
        reader = HeartbeatReader({"stdout": BytesSource(data)}, Overrides())
        reader.poll(cut)
        reader.snapshot()
        reader.finish()
        assert everything_in(reader.snapshot()) == expected, cut
