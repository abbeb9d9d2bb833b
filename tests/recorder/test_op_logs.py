"""Op logs through the real recorder. The stand-in ttnn spares these the import of torch."""

import textwrap
from pathlib import Path

import psutil
import pytest
from workbench import FIXTURES, is_gone, iterating, session_when, until, verdicts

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
MARKS = "marks = os.environ['TRIAGE_OP_MARKS']; os.makedirs(os.environ['TRIAGE_TRIAL_DIR'] + '/ops')\n"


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
    assert "_triage_ops" not in str(trial["stalls"][0]["stacks"][0]["threads"])


def test_a_torch_op_that_never_returns_is_named_although_our_signal_ends_it(bench):
    body = """
        import torch
        library = torch.library.Library("demo", "DEF")
        library.define("fetch(Tensor x) -> Tensor")
        library.impl("fetch", lambda x: time.sleep(60), "CPU")
        x = torch.ones(3) * 2
        iterate(1)
        torch.ops.demo.fetch(x)
        """
    trial = bench.trial("--ops", "log", "--no-stacks", command=bench.script(body))
    line = line_of(bench, "torch.ops.demo.fetch(x)")
    assert f"the op in flight was `demo.fetch`, called at repro.py:{line}" in trial["reason"]


WORKING = (
    "print('step 1'); print('step 2'); print('step 3')\nend = time.time() + {}\nwhile time.time() < end:\n"
)


@pytest.mark.parametrize(
    ("body", "options", "verdict", "said"),
    [
        (WORKING.format(2) + "    (x + x).cpu(); time.sleep(0.01)", (), "pass", "exit 0"),
        (WORKING.format(60) + "    flag.cpu(); time.sleep(0.01)", (), "hang", "no progress for"),
        (
            WORKING.format(60) + "    x + x; time.sleep(0.01)",
            ("--timeout", "3"),
            "hang",
            "were still finishing",
        ),
        ("iterate(3)\nwhile True:\n    x + x; time.sleep(0.01)", (), "hang", "were still finishing"),
    ],
    ids=["working", "polling", "timeout", "declared"],
)
def test_ops_keep_a_silent_trial_alive_only_while_that_is_a_fair_guess(bench, body, options, verdict, said):
    trial = bench.trial("--ops", "log", *options, command=on_ttnn(bench, body))
    assert (trial["verdict"], trial["op_in_flight"]) == (verdict, None)
    assert said in trial["reason"] and trial["stalls"]
    assert ("--timeout" in trial["reason"]) == bool(options)


def test_an_arm_switches_the_log_and_equal_logs_are_not_kept(bench):
    command = on_ttnn(bench, "(x + x).cpu(); assert len(os.listdir('/proc/self/task')) == 1")
    options = ("--vary-env", "TRIAGE_OPS=hash,unset", "--no-stacks", "--trials", "3")
    summary = bench.run(*options, command=command, OPENBLAS_NUM_THREADS="1")
    session = read_summary(folder_of(bench, summary)).session
    hashed = [trial for trial in session.trials if trial.ops]
    assert verdicts(summary) == ["pass"] * 6
    assert [trial.arm for trial in hashed] == ["TRIAGE_OPS=hash"] * 3
    assert [(session.path / f"trials/{each.number:04d}/ops").exists() for each in hashed[:2]] == [True, False]
    assert len({trial.ops.digest for trial in hashed}) == 1
    assert not any(Path(trial.start.env["TRIAGE_OP_MARKS"]).exists() for trial in hashed)


def test_the_marks_of_a_hang_are_those_before_our_signal_and_a_missing_log_is_noted(bench):
    body = """
        mark = lambda text: print(text, file=open(marks + "/7.marks", "w"), flush=True)
        assert os.stat(marks).st_mode & 0o777 == 0o700
        mark("stuck")
        iterate(1)
        try:
            time.sleep(60)
        finally:
            mark("released")
        """
    folder = folder_of(bench, bench.run("--ops", "log", command=bench.script(MARKS + textwrap.dedent(body))))
    assert (folder / "trials/0001/ops/7.marks").read_text() == "stuck\n"
    assert read_summary(folder).session.trials[0].ops.notes[0].startswith("No op was logged.")


def test_the_marks_of_a_killed_worker_are_removed(bench):
    _, folder = bench.start(
        "--ops", "log", "--stall", "60", command=bench.script("iterate(1); time.sleep(60)")
    )
    trial = iterating(folder).trials[0]
    marks = Path(trial.start.env["TRIAGE_OP_MARKS"])
    assert marks.is_dir()
    psutil.Process(trial.child.pid).parent().kill()
    session_when(folder, lambda now: now.trials[0].end)
    until(lambda: is_gone(trial.child.pid))
    assert not marks.exists()


def test_a_word_that_is_only_an_empty_placeholder_is_left_out(bench):
    command = ["sh", "-c", 'echo "$#:$*"', "sh", "{fused}", "--x={fused}"]
    folder = folder_of(bench, bench.run("--vary", "fused=,--fused", command=command))
    printed = sorted(path.read_text() for path in folder.glob("trials/*/stdout"))
    assert printed == ["1:--x=\n", "2:--fused --x=--fused\n"]
