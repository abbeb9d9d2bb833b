"""Op logs through the real recorder. The stand-in ttnn spares these the import of torch."""

import textwrap
from pathlib import Path

import psutil
from workbench import FIXTURES, iterating, verdicts

from triage.logs.open_any import read_summary

STANDIN = FIXTURES / "standin_ttnn"
OPENED = f"""
sys.path.append({str(STANDIN)!r})
import numpy, ttnn
eth = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.ETH)
device = ttnn.open_device(device_id=0, dispatch_core_config=eth)
x = ttnn.to_device(ttnn.Tensor(numpy.ones(100)), device)
flag = ttnn.to_device(ttnn.Tensor([0]), device)
"""


def on_ttnn(bench, body):
    return bench.script(OPENED + textwrap.dedent(body))


def line_of(bench, text):
    return (bench.folder / "repro.py").read_text().splitlines().index(text) + 1


def folder_of(bench, summary):
    return bench.folder / summary["session"]


def test_a_hung_trace_names_its_ops_in_the_reason_and_the_json(bench):
    body = """
        x + x
        trace = ttnn.begin_trace_capture(device, cq_id=0)
        y = x + x + x
        ttnn.end_trace_capture(device, trace, cq_id=0)
        for i in range(5):
            ttnn.execute_trace(device, trace, cq_id=0, blocking=False)
            ttnn.synchronize_device(device)
            send("iter", i=i)
        """
    trial = bench.trial("--ops", "log", command=on_ttnn(bench, body), STANDIN_HANG_AFTER="2")
    line = line_of(bench, "y = x + x + x")
    assert trial["reason"].endswith(
        f"`ttnn.synchronize_device(device)`; it was waiting for the card to finish the 2 ops of the trace "
        f"replayed at repro.py:{line + 3} (`ttnn.add` at repro.py:{line})"
    )
    assert (trial["op_in_flight"]["op"], trial["op_in_flight"]["line"]) == ("ttnn.add", line)
    assert "_triage_agent" not in str(trial["stalls"][0]["stacks"][0]["threads"])


def test_a_stuck_op_beside_a_busy_thread_is_named_as_it_stood_before_our_signal(bench):
    body = """
        import threading, torch
        library = torch.library.Library("demo", "DEF")
        library.define("fetch(Tensor x) -> Tensor")
        library.impl("fetch", lambda x: time.sleep(60), "CPU")
        def mark(text):
            with open(os.environ["TRIAGE_OP_MARKS"] + "/7.marks", "w") as file:
                file.write(text)
        mark("stuck")
        x = torch.ones(3)
        def keep_busy():
            while True:
                x + x
                time.sleep(0.01)
        threading.Thread(target=keep_busy, daemon=True).start()
        iterate(1)
        try:
            torch.ops.demo.fetch(x)
        finally:
            mark("released")
        """
    summary = bench.run("--ops", "log", "--no-stacks", "--grace", "0.6", command=bench.script(body))
    line = line_of(bench, "    torch.ops.demo.fetch(x)")
    assert f"the op in flight was `demo.fetch`, called at repro.py:{line}" in summary["trials"][0]["reason"]
    assert (folder_of(bench, summary) / "trials/0001/ops/7.marks").read_text() == "stuck"


def test_ops_keep_a_silent_trial_alive_until_they_only_poll(bench):
    body = """
        print("step 1\\nstep 2\\nstep 3")
        end = time.time() + 1.5
        while time.time() < end:
            (x + x).cpu()
            time.sleep(0.02)
        open("worked", "w")
        while True:
            flag.cpu()
            time.sleep(0.02)
        """
    summary = bench.run("--ops", "log", command=on_ttnn(bench, body))
    (trial,) = summary["trials"]
    assert (bench.folder / "worked").exists()
    assert (trial["verdict"], trial["op_in_flight"]) == ("hang", None)
    assert "its ops were still finishing, the latest being `ttnn.Tensor.cpu`" in trial["reason"]
    assert "A stall is not ended, since its ops are still finishing" in str(summary)


def test_an_arm_switches_the_log_and_equal_logs_are_not_kept(bench):
    command = on_ttnn(bench, "(x + x).cpu(); assert len(os.listdir('/proc/self/task')) == 1")
    options = ("--vary-env", "TRIAGE_OPS=unset,hash", "--no-stacks", "--trials", "2")
    summary = bench.run(*options, command=command, OPENBLAS_NUM_THREADS="1")
    session = read_summary(folder_of(bench, summary)).session
    hashed = [trial for trial in session.trials if trial.ops]
    assert verdicts(summary) == ["pass"] * 4
    assert [(trial.number, trial.arm) for trial in hashed] == [(2, "TRIAGE_OPS=hash"), (3, "TRIAGE_OPS=hash")]
    assert [path.parent.name for path in session.path.glob("trials/*/ops")] == ["0002"]
    assert not any(Path(trial.start.env["TRIAGE_OP_MARKS"]).exists() for trial in hashed)


def test_the_marks_of_a_killed_worker_are_removed_and_a_missing_log_is_noted(bench):
    command = bench.script("iterate(1); await_file('go')")
    viewer, folder = bench.start("--ops", "log", "--stall", "60", command=command)
    trial = iterating(folder).trials[0]
    marks = Path(trial.start.env["TRIAGE_OP_MARKS"])
    assert marks.stat().st_mode & 0o777 == 0o700
    psutil.Process(trial.child.pid).parent().kill()
    (bench.folder / "go").touch()
    assert verdicts(bench.finish(viewer)) == ["interrupted", "pass"]
    assert not marks.exists()
    assert read_summary(folder).session.trials[1].ops.notes[0].startswith("No op was logged.")
