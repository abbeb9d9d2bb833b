"""The demo, and through it the replay loop and the log that the other repros share."""

import json
import signal

import numpy as np
import pytest

QUICK = ("--iters", 12, "--check-every", 5)


def read_until(stream, text):
    lines = []
    for line in stream:
        lines.append(line)
        if text in line:
            return lines
    pytest.fail(f"the stream ended without {text!r}: {lines}")


def test_a_clean_trial_says_that_it_is_simulated_and_keeps_one_digest(run, tmp_path):
    outcome = run("demo.py", "--dispatch", "worker", *QUICK, "--jsonl", "beats.jsonl", "--out", "out.json")
    assert outcome.status == 0
    assert [event["ev"] for event in outcome.events()] == [
        "open",
        "captured",
        *["iter"] * 12,
        "done",
        "closed",
    ]
    assert (outcome.opened["simulated"], outcome.opened["grid"]) == (True, "8x7")
    digests = {beat["i"]: beat["digest"] for beat in outcome.events("iter") if "digest" in beat}
    assert list(digests) == [0, 5, 10, 11]
    assert len(set(digests.values())) == 1
    assert list(map(json.loads, (tmp_path / "beats.jsonl").read_text().splitlines())) == outcome.events()
    receipt = json.loads((tmp_path / "out.json").read_text())
    assert receipt["ok"]
    assert receipt["open"]["grid_sha256"] == outcome.opened["grid_sha256"]


def test_a_flipped_bit_is_one_mismatch(run):
    outcome = run("demo.py", "--fault", "flip", *QUICK)
    first, *later = outcome.events("iter")
    (flipped,) = [beat for beat in later if "MISMATCH" in beat]
    assert flipped["MISMATCH"] == first["digest"] != flipped["digest"]
    assert outcome.status == outcome.events("done")[0]["rc"] == 1


def test_the_first_eth_trial_hangs_in_a_native_call(start):
    process = start("demo.py", *QUICK, "--stall-s", 0.4)
    read_until(process.stderr, "wait_for_completion_queue")
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    assert json.loads(process.stdout.readlines()[-1])["ev"] == "iter"


def test_sigint_closes_the_device_and_leaves_an_incomplete_receipt(start, tmp_path):
    process = start("demo.py", "--dispatch", "worker", "--iters", 10**9, "--out", "out.json")
    read_until(process.stdout, '"iter"')
    process.send_signal(signal.SIGINT)
    *_, device, last = process.stdout.readlines()
    assert (device, json.loads(last)["ev"], process.wait()) == ("simulated device closed\n", "closed", 130)
    assert json.loads((tmp_path / "out.json").read_text())["complete"] is False


@pytest.mark.parametrize("seed", range(3))
def test_every_six_eth_trials_hold_the_same_faults(repros, monkeypatch, seed):
    monkeypatch.syspath_prepend(repros)
    from replay.faults import scheduled_fault

    for first in (0, 6):
        faults = [scheduled_fault("eth", seed, trial) for trial in range(first, first + 6)]
        assert sorted(faults) == ["flip", "hang", "hang", "hang", "hang", "none"]
    assert {scheduled_fault("worker", seed, trial) for trial in range(12)} == {"none"}


def test_a_faulty_trial_has_a_latency_spike(run):
    beats = run("demo.py", "--fault", "flip", *QUICK).events("iter")
    # A sleep is never short, so this holds however busy the machine is.
    assert max(beat["ms"] for beat in beats) > 4 * 4.8


def test_the_reset_hook_checks_the_device_and_sends_no_heartbeat(run):
    healthy = run("demo.py", "--fault", "none", "--iters", 1).events("iter")[0]["digest"]
    outcome = run("demo.py", "--reset")
    assert (outcome.status, outcome.events()) == (0, [])
    assert healthy in outcome.stdout


def test_the_simulated_arithmetic_is_grid_sample(repros, monkeypatch):
    monkeypatch.syspath_prepend(repros)
    import torch
    from replay import cuda, simulated
    from replay.inputs import SMALL_SHAPES, make_inputs

    inputs = make_inputs(SMALL_SHAPES, None)
    planes = torch.from_numpy(inputs.images[0]).permute(0, 3, 1, 2)
    expected = cuda.grid_sample(planes, torch.from_numpy(inputs.grid)).permute(0, 2, 3, 1)
    np.testing.assert_allclose(simulated.grid_sample(inputs.images[0], inputs.grid), expected, atol=1e-5)


def test_a_grid_file_replaces_the_seeded_grid(run, tmp_path):
    np.save(tmp_path / "grid.npy", np.zeros((2, 16, 10, 2)))
    seeded, given = (
        run("demo.py", "--fault", "none", "--iters", 1, *more) for more in ([], ["--grid", "grid.npy"])
    )
    assert given.opened["grid_file"] == "grid.npy"
    assert given.events("iter")[0]["digest"] != seeded.events("iter")[0]["digest"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--iters", "0"), "not a whole number"),
        (("--stall-s", "nan"), "not a number of seconds"),
        (("--jsonl", "missing/beats.jsonl"), "give --jsonl another path"),
        (("--grid", "missing.npy"), "cannot read missing.npy"),
        (("--grid", "text.npy"), "cannot read text.npy"),
    ],
)
def test_bad_input_gets_one_line(run, write, arguments, cause):
    write("text.npy", "not an array")
    assert cause in run("demo.py", *arguments).refusal()


def test_a_refusal_leaves_an_earlier_receipt_alone(run, write):
    receipt = write("out.json", "earlier")
    run("demo.py", "--out", receipt, "--grid", "missing.npy").refusal()
    assert receipt.read_text() == "earlier"
