"""`triage extract`, with the real recorder and real torch."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from made_op_logs import AGENT
from workbench import FIXTURES

from triage.model.failure import Failure
from triage.model.journal import TrialEnded, TrialStarted
from triage.model.serialization import decode
from triage.ops.checks.in_flight.find import check
from triage.ops.log.reader import read_logs
from triage.searches.extract.program import Program
from triage.searches.extract.script import Script
from triage.searches.extract.target import Target, strength
from triage.session.model import Trial

MODEL = """import torch
torch.manual_seed(0)
for step in range(4):
    covariance = torch.eye(12) * 3
    covariance[7, 7] -= 2 * step
    print("step", step, torch.linalg.cholesky(covariance).sum().item())
"""
# Importing torch takes most of a trial, so the wrapper runs each distinct script once and then repeats it.
WRAPPER = """
case "$2" in */repro.py) ;; *) exec "$@" ;; esac
seen=seen-$(cksum < "$2" | tr -d ' ')
[ -e $seen ] || { "$@" 2> $seen; echo $? > $seen.status; }
cat $seen >&2
exit $(cat $seen.status)
"""
TRACE = """import torch, ttnn
device = ttnn.open_device(device_id=0, dispatch_core_config=ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.ETH))
put = lambda values: ttnn.from_torch(values, dtype=ttnn.bfloat16, layout="row-major", device=device, memory_config="dram")
image, grid = put(torch.randn(1, 8, 8, 4)), put(torch.rand(1, 4, 4, 2))
options = dict(mode="bilinear", padding_mode="zeros", align_corners=False, memory_config="dram")
ttnn.grid_sample(image, grid, **options)
trace = ttnn.begin_trace_capture(device, cq_id=0)
sampled = ttnn.grid_sample(image, grid, **options)
total = ttnn.add(sampled, sampled)
ttnn.end_trace_capture(device, trace, cq_id=0)
ttnn.execute_trace(device, trace, cq_id=0, blocking=False)
"""  # noqa: E501


def members(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return {name.partition("/")[2] for name in archive.namelist()}


def test_an_error_that_needs_its_data_gives_a_proved_script_and_keeps_the_data_private(bench):
    (bench.folder / "model.py").write_text(MODEL)
    bench.tool("wrapper", WRAPPER)
    first = bench.run("--stall", "60", "--ops", "log", command=["wrapper", sys.executable, "model.py"])
    (bench.folder / "elsewhere").mkdir()
    source = bench.folder / first["session"]
    done = bench.triage("extract", source, "-o", "out", "--json", cwd=bench.folder / "elsewhere")
    summary, out = json.loads(done.stdout), bench.folder / "elsewhere/out"
    assert (done.returncode, summary["search"]["found"]) == (0, str(out / "repro.py"))
    assert "in 10 of 10 trials: `linalg.cholesky` on float32[12, 12] raises" in summary["conclusion"]["text"]
    assert sorted(path.name for path in out.iterdir()) == ["repro.py", "repro_covariance.pt"]
    assert "leading minor of order 8" in summary["trials"][-1]["reason"]
    proved = (
        bench.folder / "elsewhere" / summary["session"] / "drafts" / summary["search"]["arm"] / "repro.py"
    )
    assert len({path.read_text().rpartition('"""')[2] for path in (proved, out / "repro.py")}) == 1

    session, bundle = (bench.folder / "elsewhere" / summary[key] for key in ("session", "bundle"))
    assert "repro/repro.py" in members(bundle) and not any(name.endswith(".pt") for name in members(bundle))
    assert (
        "torch.linalg.cholesky(covariance)" in bench.triage("report", bundle, "--template", "pytorch").stdout
    )
    bench.triage("bundle", session, "--with-data")
    assert [name for name in members(bundle) if name.endswith(".pt")] == ["repro/repro_covariance.pt"]
    for words, said in [([source, "-o", out], "would be lost"), ([bundle], "triage rerun")]:
        refused = bench.triage("extract", *words)
        assert refused.returncode == 2 and said in refused.stderr


def test_a_failure_in_no_op_has_no_script_and_a_search_can_be_the_source(bench):
    command = bench.script("healthy(); raise KeyError(os.environ['WHY'])")
    first = bench.json("suspects", "--trials", "1", "--env", "WHY=key", "--", *command)
    summary = bench.json("extract", first["session"])
    assert (summary["status"], summary["search"]["found"], len(summary["trials"])) == (1, None, 1)
    assert summary["conclusion"]["text"].startswith("There is no op to cut out: the error (KeyError)")
    assert summary["trials"][0]["failure"]["message"] == "'key'"


@pytest.mark.parametrize(("phase", "expected"), [("startup", 1), ("loop", 1), ("teardown", 0)])
def test_a_script_that_is_slow_to_exit_does_not_hang_in_the_same_way(phase, expected):
    end = TrialEnded(1, 1, "hang", phase, "", failure=Failure("hang", phase=phase))
    target = Target(Failure("hang"), symptom="hang")
    assert strength(target, Trial(TrialStarted(0, 1, "script"), end=end)) == expected


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trace")
    op = {
        "op": "ttnn.execute_trace",
        "line": 11,
        "module": None,
        "backward": False,
        "rank": None,
        "number": 1,
    }
    (folder / "target.json").write_text(json.dumps({"op": op, "symptom": "hang"}))
    env = {
        **os.environ,
        "PYTHONPATH": f"{AGENT}:{FIXTURES / 'standin_ttnn'}",
        "TRIAGE_TRIAL_DIR": str(folder),
    }
    subprocess.run(
        [sys.executable, "-c", TRACE], env={**env, "TRIAGE_OPS": "capture=target.json"}, check=True
    )
    return folder / "ops"


def test_a_ttnn_script_keeps_the_trace_and_the_dispatch(traced):
    (saved,) = traced.glob("capture/*.wanted.json")
    program = decode(Program, json.loads(saved.read_text()))
    assert [step.function for step in program.steps] == ["ttnn.grid_sample", "ttnn.add"]
    assert len(program.saved) == 2
    script = Script(program.made_up(program.saved), "hang", patience=1)
    assert {"test_repro", "DEVICE"} < set(compile(script.test_text(["A test."]), "test", "exec").co_names)
    env = {**os.environ, "PYTHONPATH": str(FIXTURES / "standin_ttnn"), "STANDIN_HANG_AFTER": "3"}
    done = subprocess.run([sys.executable, "-c", script.text()], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count('"iter"')) == (1, 3) and "synchronize_device" in done.stderr


def test_the_ops_in_flight_on_ttnn_show_their_arguments(traced):
    (finding,) = check(read_logs(traced), "stall", (), ())
    calls = finding.blocks[-1].text
    assert "Tensor([1, 8, 8, 4], dtype=ttnn.bfloat16, layout='row-major', device=device" in calls
    assert "padding_mode='zeros'," in calls
