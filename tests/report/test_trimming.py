import base64
import inspect
import json
import random

from report.made_sessions import ETH, OTHER_DIGEST, WORKER, MadeSession, iterations, members, report_data

from triage.report.bundle import write_bundle
from triage.report.summary_json import summary_json


def noise(size: int, seed: int = 0) -> bytes:
    """Lines that hardly pack."""
    return base64.encodebytes(random.Random(seed).randbytes(size * 57 // 77))


def test_logs_of_eight_times_the_limit_give_one_zip_under_it_with_the_script(tmp_path):
    made = MadeSession(tmp_path)
    made.input("repro.py", b"print('the script')\n")
    made.trial(ETH, "error", files={"stderr": b"first words\n" + noise(800_000) * 20 + b"last words\n"})
    bundled = write_bundle(made.end(), most_bytes=2_000_000)
    (made.folder / "trials/0001/stderr").unlink()

    found = members(bundled.path)
    assert 1_500_000 < bundled.size < 2_000_000
    assert inspect.signature(write_bundle).parameters["most_bytes"].default == 25_000_000
    assert found["inputs/script/repro.py"] == b"print('the script')\n"
    log = found["trials/0001/stderr"]
    assert log.startswith(b"first words\n") and log.endswith(b"last words\n")
    assert log.count(b"\n[triage left out ") == 1
    for name in ("report.md", "report.html", "summary.json", "manifest.json"):
        assert b"the middle was trimmed from trials/0001/stderr" in found[name]


def test_passing_trials_are_trimmed_before_a_failure(tmp_path):
    made = MadeSession(tmp_path)
    for seed, verdict in enumerate(["pass", "hang", "pass"]):
        made.trial(ETH, verdict, files={"stdout": noise(600_000, seed)})
    bundled = write_bundle(made.end(), most_bytes=700_000)

    assert bundled.size <= 700_000
    assert members(bundled.path)["trials/0002/stdout"] == noise(600_000, 1)
    assert [each.member for each in bundled.manifest.omitted] == ["trials/0001/stdout", "trials/0003/stdout"]


def test_figures_stay_whole_and_a_mismatch_in_the_middle_is_kept(tmp_path):
    rng = random.Random(1)
    beats = [{**beat, "ms": rng.random()} for beat in iterations(40_000, odd_at=20_000)]
    made = MadeSession(tmp_path)
    made.trial(ETH, "mismatch", beats)
    made.trial(WORKER, "pass", beats[:15_000])
    folder = made.end()
    path = write_bundle(folder, most_bytes=150_000).path

    kept = [json.loads(line) for line in members(path)["trials/0001/heartbeats.jsonl"].splitlines()]
    assert len(kept) < 15_000
    assert beats[19_999] in kept and beats[20_001] in kept and kept[-1] == beats[-1]
    assert [beat["i"] for beat in kept if beat.get("digest") == OTHER_DIGEST] == [20_000]
    assert [beat["ev"] for beat in kept].count("trimmed") == 2
    whole, trimmed = (summary_json(report_data(each).summary) for each in (folder, path))
    assert (trimmed["trials"], trimmed["arms"]) == (whole["trials"], whole["arms"])
    assert trimmed["trials"][0]["iterations"] == 40_000


def test_an_attachment_that_cannot_fit_costs_nothing_else(tmp_path):
    made = MadeSession(tmp_path)
    made.input("weights.bin", b"\0" + random.Random(2).randbytes(2_000_000), "attachment")
    made.input("table.csv", noise(100_000), "attachment")
    made.trial(files={"stdout": noise(200_000)})
    bundled = write_bundle(made.end(), most_bytes=500_000)

    (omitted,) = bundled.manifest.omitted
    assert (omitted.member, omitted.why) == ("inputs/attached/weights.bin", "too-large")
    assert members(bundled.path)["inputs/attached/table.csv"] == noise(100_000)


def test_a_log_that_packs_worse_than_its_samples_still_fits(tmp_path):
    made = MadeSession(tmp_path)
    made.trial(files={"stdout": b"quiet\n" * 10_000 + noise(900_000)})

    assert 100_000 < write_bundle(made.end(), most_bytes=300_000).size <= 300_000


def test_thousands_of_small_files_fit(tmp_path):
    made = MadeSession(tmp_path)
    made.trial(ETH, "hang", files={"stderr": "the evidence\n"})
    made.trial(WORKER, files={f"generated/kernel-{number}.log": noise(400, number) for number in range(2000)})
    bundled = write_bundle(made.end(), most_bytes=400_000)

    assert bundled.size <= 400_000
    assert members(bundled.path)["trials/0001/stderr"] == b"the evidence\n"
    assert "more" in bundled.manifest.trimmed[0]


def test_no_cut_leaves_part_of_a_secret(tmp_path):
    secret = "Zq" + noise(60, 3).decode().strip().replace("/", "x").replace("+", "y")
    rng = random.Random(4)
    # One line, so that a cut can fall anywhere, and most places are inside a secret.
    log = "".join(f"{secret} {rng.getrandbits(32)} " for _ in range(30_000))
    made = MadeSession(tmp_path, environment={"API_TOKEN": secret})
    made.trial(ETH, "error", files={"stdout": log})
    folder = made.end()

    for most_bytes in range(100_000, 120_000, 7_001):
        kept = members(write_bundle(folder, most_bytes=most_bytes).path)["trials/0001/stdout"].decode()
        rest = kept.replace("REDACTED_1", "").replace("[triage left out", "").replace("bytes here]", "")
        assert "left out" in kept
        assert "".join(rest.split()).isdigit()
