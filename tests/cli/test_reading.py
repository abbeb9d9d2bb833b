import gzip
import json
import subprocess
import sys

import pytest
from console.real_terminal import RealTerminal
from heartbeat_reading import FIXTURES, beat, jsonl
from report.commands import TRIAGE, assert_refused, triage
from workbench import iterating

PATIENT = ("--stall", "60")


def reported(bench, data, *options, name="run.log"):
    (bench.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return bench.json("report", name, *options)


@pytest.mark.parametrize("path", sorted((FIXTURES / "shapes").iterdir()), ids=lambda path: path.name)
def test_every_shape_reads_right_and_only_a_running_total_asks_for_map(bench, path):
    summary = bench.json("report", path)
    (trial,) = summary["trials"]

    assert (trial["iterations"], trial["last_iteration"], trial["malformed"]["count"]) == (5, 4, 0)
    assert trial["latency_ms"] == {"p50": 12.5, "p99": 38.91, "max": 40.0, "max_at": 2}
    assert [(each["value"], each["count"]) for each in trial["digests"]] == [("9f3a61c07be2d458", 3)]
    assert {"i", "ms", "digest"} <= set(trial["mapping"])
    assert ("--map" in json.dumps(summary)) == (path.name == "cumulative.jsonl")


def test_one_key_is_a_duration_or_a_running_total_and_map_settles_it(bench):
    rising = jsonl(*({"step": i, "elapsed": total} for i, total in enumerate([2, 4, 7, 9])))
    (guessed,) = reported(bench, rising)["trials"]
    (told,) = reported(bench, rising, "--map", "ms=elapsed:s")["trials"]

    assert (guessed["mapping"]["ms"], guessed["latency_ms"]["max"]) == ("elapsed (s, running total)", 3000)
    assert any("--map ms=elapsed:s" in note for note in guessed["notes"])
    assert (told["mapping"]["ms"], told["latency_ms"]["max"], told["notes"]) == ("elapsed (s)", 9000, [])


def test_malformed_records_are_counted_once_among_a_banner_and_log_text(bench):
    command = bench.script("""
        print("=== repro v2 ===")
        for i in range(3000):
            print('{"ev": "iter", "i": %d, "ms' % i)
            print('info | Metal | {"ev": "iter", "i": %d, "ms": 2.5} (a.cpp:1)' % i)
    """)
    trial = bench.trial(*PATIENT, command=command)

    assert (trial["verdict"], trial["iterations"]) == ("pass", 3000)
    assert trial["malformed"] == {"count": 3000, "example": '{"ev": "iter", "i": 0, "ms'}
    assert sum("malformed" in note for note in trial["notes"]) == 1


def test_lines_that_the_child_never_flushes_arrive_live(bench, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = bench.script("print('Iteration 0: 3 ms'); await_file('seen')")
    process, folder = bench.start(*PATIENT, command=command)

    assert iterating(folder).running
    (bench.folder / "seen").touch()
    assert bench.finish(process)["trials"][0]["verdict"] == "pass"


def test_a_long_line_and_a_burst_are_kept_whole_and_keys_still_answer(bench):
    command = bench.script("""
        print('{"ev": "iter", "i": 0, "ms": 1.5, "note": "%s"}' % ("x" * 70_000))
        sys.stdout.write(("y" * 99 + "\\n") * 100_000)
        print('{"ev": "iter", "i": 1, "ms": 1.5, "note": "the very last"}')
        await_file("seen")
    """)
    process, folder = bench.start(*PATIENT, command=command)
    with RealTerminal([*TRIAGE, "open", folder]) as terminal:
        terminal.sees("running")
        terminal.press("5")
        terminal.sees("Heartbeats were read as")
    (bench.folder / "seen").touch()
    (trial,) = bench.finish(process)["trials"]
    (stdout,) = folder.glob("trials/*/stdout*")

    assert (trial["verdict"], trial["iterations"], trial["stalls"]) == ("pass", 2, [])
    assert [stdout.read_bytes().count(letter) for letter in (b"x" * 70_000, b"y" * 99 + b"\n")] == [
        1,
        100_000,
    ]


@pytest.mark.parametrize(("name", "objects"), [("divergence", 0), ("cublas", 1), ("naf", 6)])
def test_a_script_with_no_loop_passes_unchecked_and_its_objects_are_results(bench, name, objects):
    trial = bench.trial(command=["cat", FIXTURES / "no_iterations" / f"{name}.stdout"])

    assert (trial["verdict"], trial["iterations"], trial["malformed"]["count"]) == ("pass", 0, 0)
    assert "its output was not checked" in trial["reason"]
    assert len(trial["objects"]) == objects


def test_an_indented_object_is_in_the_reports_results(bench):
    report = bench.triage("report", FIXTURES / "no_iterations" / "cublas.stdout").stdout

    assert "stress_with_config" in report.partition("## Results")[2]


def test_a_real_hang_and_a_clean_run_read_alike_from_a_file_a_gzip_and_standard_input(bench):
    command = bench.script("""
        import faulthandler
        send("open")
        iterate(3)
        if "hang" in sys.argv:
            faulthandler.dump_traceback_later(0.2, exit=True)
            time.sleep(600)
        send("done")
        send("closed")
    """)
    with (bench.folder / "both.log").open("ab") as log:
        for how in ("hang", "clean"):
            subprocess.run([*command, how], cwd=bench.folder, stdout=log, stderr=log)
    text = (bench.folder / "both.log").read_text()
    summary = bench.json("report", "both.log")
    saved = gzip.compress(text.replace("\n", "\r\n").encode("utf-16"))
    piped = triage("report", "-", "--json", cwd=bench.folder, input=text)
    hung, clean = summary["trials"]

    assert (hung["verdict"], hung["last_iteration"], clean["verdict"]) == ("hang", 2, "pass")
    assert hung["stalls"][0]["stacks"][0]["threads"][0]["frames"][0]["file"].endswith("repro.py")
    assert (summary["arms"][0]["valid"], summary["arms"][0]["failed"]) == (2, 1)
    assert reported(bench, saved, name="ci.log.gz")["trials"] == summary["trials"]
    assert json.loads(piped.stdout)["trials"] == summary["trials"]


def test_a_gzip_that_was_cut_short_gives_what_it_has_and_says_so(bench):
    packed = gzip.compress(jsonl(*map(beat, range(5000))).encode())
    summary = reported(bench, packed[: len(packed) // 2])

    assert 0 < summary["trials"][0]["iterations"] < 5000
    assert any("incomplete gzip" in note for note in summary["notes"])


def test_the_console_follows_a_log_through_a_stall_and_a_truncation(bench):
    log = bench.folder / "run.log"
    log.write_text(jsonl(*map(beat, range(3))))
    with RealTerminal([*TRIAGE, "open", log, "--stall", "0.2"]) as terminal:
        terminal.sees("STALLED")
        log.write_text(jsonl(*map(beat, range(3, 7)), {"ev": "done"}))
        terminal.sees("reaches done after 7 iterations")


def test_a_plan_saved_on_windows_runs_and_a_slip_in_it_gets_one_line(bench):
    plan = f"command = {json.dumps([sys.executable, '-c', 'pass'])}\r\ntrials = 2\r\n"
    (bench.folder / "PLAN.TOML").write_bytes(plan.encode("utf-16"))
    (bench.folder / "slip.toml").write_text(plan.replace("trials", "trails"))

    assert [trial["verdict"] for trial in bench.json("run", "PLAN.TOML")["trials"]] == ["pass", "pass"]
    assert_refused(bench.triage("run", "slip.toml"), "The nearest valid name is 'trials'")
