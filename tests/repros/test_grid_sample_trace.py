import json
import signal
from pathlib import Path

import numpy as np

STANDIN = Path(__file__).resolve().parents[1] / "fixtures" / "standin_ttnn"
SCRIPT = "grid_sample_trace.py"


def test_the_worker_arm_passes_where_eth_would_hang(run):
    outcome = run(
        SCRIPT, "--dispatch", "worker", "--iters", 3, path=[STANDIN], env={"STANDIN_HANG_AFTER": "1"}
    )
    assert (outcome.status, outcome.opened["grid"]) == (0, "8x7")
    assert [event["ev"] for event in outcome.events()] == [
        "open",
        "captured",
        *["iter"] * 3,
        "done",
        "closed",
    ]
    assert "Closing device" in outcome.stdout


def test_the_eth_arm_hangs_after_its_last_good_iteration_and_dumps_its_stack(start):
    env = {"PYTHONPATH": str(STANDIN), "STANDIN_HANG_AFTER": "4"}
    process = start(SCRIPT, "--dispatch", "eth", "--stall-s", 1, env=env)
    frames = iter(process.stderr)
    # A slow start may have dumped other stacks before this one.
    next(line for line in frames if "in synchronize_device" in line and "in replay" in next(frames))
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    last = json.loads(process.stdout.readlines()[-1])
    assert (last["ev"], last["i"]) == ("iter", 3)


def test_a_changed_output_is_a_mismatch(run):
    arguments = ("--iters", 4, "--check-every", 1, "--per-trace", 2)
    outcome = run(SCRIPT, *arguments, path=[STANDIN], env={"STANDIN_FLIP_AFTER": "2"})
    assert (outcome.status, outcome.opened["grid"]) == (1, "8x8")
    assert [beat["i"] for beat in outcome.events("iter") if "MISMATCH" in beat] == [2, 3]


def test_no_card_quotes_the_runtime_and_not_its_backtrace(run):
    line = run(SCRIPT, path=[STANDIN], env={"STANDIN_NO_CARD": "1"}).refusal()
    assert "(No chips detected in the cluster)" in line


def test_a_ttnn_that_does_not_import_is_named(run, write, tmp_path):
    write("ttnn.py", "raise ImportError('libtt_metal.so: cannot open shared object file')")
    assert "cannot import ttnn (libtt_metal.so" in run(SCRIPT, path=[tmp_path]).refusal()


def test_a_grid_of_the_wrong_shape_is_refused_before_the_device_opens(run, tmp_path):
    np.save(tmp_path / "grid.npy", np.zeros((8, 250, 400, 2), np.float32))
    outcome = run(SCRIPT, "--grid", "grid.npy", path=[STANDIN])
    assert "[8, 250, 400, 2]" in outcome.refusal()
    assert "[8, 400, 250, 2]" in outcome.refusal()
    assert outcome.stdout == ""
