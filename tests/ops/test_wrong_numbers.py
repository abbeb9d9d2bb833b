"""`twice`, `watch`, `golden`, long runs and `triage diff`, on the logs of one real child."""

import shutil
import sys

import numpy as np
import pytest
from logged_scripts import line_of, output_of, start

from triage.model.blocks import Chart
from triage.model.ops import Op, OpComparison
from triage.ops import remedies
from triage.ops.checks import LogPair, checks_at
from triage.ops.log.reader import read_logs
from triage.ops.trial_bits import trial_ops
from triage.searches.diff.answer import answer
from triage.searches.diff.values import read_values
from triage.searches.extract.program import Program, Step
from triage.searches.extract.references import reference_code

SCRIPT = "wrong_numbers.py"
WATCH, WATCH_TTNN = (f"watch={line_of(SCRIPT, mark)}" for mark in ("bias", "ttnn bias"))
JOBS = f"""log:healthy twice:healthy golden:healthy twice:changing twice:neighbour {WATCH}:neighbour
twice:extension hash:neighbour hash+log:neighbour golden:inaccurate twice:on_ttnn {WATCH_TTNN}:on_ttnn
golden:port:fast values:reference values:port values:port:corners values:port:fast values:port:weights
values:checks_itself values:padded values:padded:sigmoid values:chain values:chain:0.003 values:chain:0:nan
log:extracted hash:long:0 hash:long:1 hash=8192:long:0 hash=8192:long:1"""

pytestmark = pytest.mark.xdist_group("wrong_numbers")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("numbers")
    program = Program(steps=(Step(Op("demo.rounds"), "rounds", ()),))
    (folder / "reference.py").write_text("\n".join(reference_code(program)))
    (folder / "printed").write_text(output_of(start(folder, SCRIPT, *JOBS.split(), ops="log")))
    return folder


def found(folder, job):
    logs = read_logs(folder / job)
    assert not any(log.stopped for log in logs), logs[0].notes
    return [finding for check in checks_at("end") for finding in check(logs)]


def failures(folder, job):
    return [(finding.op, finding.line) for finding in found(folder, job) if finding.is_failure]


def compared(folder, *jobs):
    pair = LogPair(OpComparison("trials", 1, 2), *(folder / job for job in jobs), True, True, ())
    return checks_at("pair")[0](pair)[0]


def diff(folder, reference, port):
    return answer(read_values(folder / f"values:{reference}"), read_values(folder / f"values:{port}"), [])


def at(mark):
    return line_of(SCRIPT, mark)


def test_a_healthy_script_has_no_finding_and_its_state_and_random_numbers_are_as_without_a_probe(folder):
    logged, *probed = (folder / "printed").read_text().splitlines()
    assert probed == [logged, logged]
    (checked,) = found(folder, "twice:healthy")
    assert "gave the same bits twice" in checked.text
    checked, left_out = found(folder, "golden:healthy")
    assert "as accurate as their formats allow" in checked.text
    assert left_out.text == "these ops had no reference: `demo.draws` (1)"


def test_twice_says_how_often_and_by_how_much(folder):
    finding = found(folder, "twice:changing")[0]
    assert (finding.line, finding.is_failure) == (at("racy"), True)
    assert finding.text.endswith("in 2 of 4 calls, by up to 1 ULP")


def test_an_overwritten_tensor_is_named_and_the_rerun_names_the_op(folder):
    assert failures(folder, "twice:neighbour") == [("randn", at("bias"))]
    (offer,) = (finding.data["rerun"] for finding in found(folder, "twice:neighbour") if finding.data)
    assert failures(folder, f"{offer['ops']}:neighbour") == [("demo.overruns", at("overruns"))]


def test_a_write_that_the_script_may_have_meant_is_no_failure(folder):
    assert [finding.kind for finding in found(folder, "twice:extension") if finding.call] == [
        "written-outside"
    ]
    assert not failures(folder, "twice:extension")


def test_hash_does_not_blame_the_reader_of_an_overwritten_tensor(folder):
    finding = compared(folder, "hash:neighbour", "hash+log:neighbour")
    assert (finding.kind, finding.line) == ("changed-input", at("reads"))
    assert finding.remedy == remedies.CHANGED
    assert f"{SCRIPT}:{at('bias')}" in finding.text and finding.data["rerun"]["ops"] == "twice"


def test_golden_sees_a_shorter_format_inside_a_custom_op(folder):
    assert failures(folder, "golden:inaccurate") == [("demo.rounds", at("rounds"))]


def test_the_reference_of_an_extracted_script_sees_that_too(folder):
    inaccurate, sound = map(float, (folder / "errors").read_text().split())
    assert sound < 1e-6 < 1e-3 < inaccurate


def test_the_three_probes_on_the_stand_in_ttnn(folder):
    assert failures(folder, "golden:port:fast") == [("ttnn.gelu", at("port gelu"))]
    assert failures(folder, "twice:on_ttnn") == [
        ("ttnn.racy", at("ttnn racy")),
        ("ttnn.from_torch", at("ttnn bias")),
    ]
    assert failures(folder, f"{WATCH_TTNN}:on_ttnn") == [("ttnn.overrun", at("ttnn overrun"))]


def test_a_difference_that_the_logs_dropped_is_found_and_the_rerun_names_its_op(folder):
    jobs = "hash:long:0", "hash:long:1"
    assert len({trial_ops(read_logs(folder / job)).digest for job in jobs}) == 2
    finding = compared(folder, *jobs)
    assert finding.is_failure and "between ops 12,288 and 16,001" in finding.text
    ops = finding.data["rerun"]["ops"]
    assert compared(folder, f"{ops}:long:0", f"{ops}:long:1").line == at("long")


@pytest.mark.parametrize("port", ["port", "padded", "checks_itself"])
def test_a_sound_port_agrees_across_layouts_padding_shards_and_fused_ops(folder, port):
    state, (finding,) = diff(folder, "reference", port)
    assert (state.status, finding.is_failure) == ("none", False)
    assert max(point.y for point in finding.blocks[0].points) < 0.02


@pytest.mark.parametrize(
    ("port", "kind", "mark"),
    [
        ("port:corners", "leaves-reference", "port samples"),
        ("port:fast", "leaves-reference", "port gelu"),
        ("port:weights", "other-inputs", "port projects"),
        ("padded:sigmoid", "leaves-reference", "padded gelu"),
    ],
)
def test_a_fault_is_placed_and_marked_in_the_picture(folder, port, kind, mark):
    state, (finding,) = diff(folder, "reference", port)
    assert (state.status, finding.kind, finding.line) == ("found", kind, at(mark))
    (chart,) = (block for block in finding.blocks if isinstance(block, Chart))
    (marked,) = (point for point in chart.points if point.marked)
    assert chart.log and marked.label.endswith(finding.call.location)


def test_an_error_that_only_accumulates_blames_no_op_and_a_nan_does(folder):
    _, (finding,) = diff(folder, "chain", "chain:0.003")
    assert (finding.kind, finding.is_failure, finding.line) == ("accumulates", True, None)
    _, (finding,) = diff(folder, "chain", "chain:0:nan")
    assert finding.line == at("chain adds") and finding.text.endswith("it gives a nan")


def test_unrelated_programs_and_damaged_sketches_are_no_pass(folder, tmp_path):
    assert diff(folder, "reference", "chain")[0].status != "none"
    (path,) = shutil.copytree(folder / "values:port", tmp_path / "port").glob("values/*.sketches")
    data = path.read_bytes()
    path.write_bytes(data[:40] + np.random.default_rng(0).bytes(len(data)))
    assert (
        answer(read_values(folder / "values:reference"), read_values(tmp_path / "port"), [])[0].status
        != "none"
    )


def test_diff_takes_a_command_and_a_bundle_which_has_sketches_only_if_asked(folder, bench):
    def replay(job):
        return f"cp -r {folder}/values:{job} $TRIAGE_TRIAL_DIR/ops"

    recorded = bench.run("--ops", "values", command=["sh", "-c", replay("reference")])
    refused = bench.triage("diff", recorded["bundle"], replay("port"))
    assert refused.returncode == 2 and "--with-data" in refused.stderr
    bench.triage("bundle", recorded["session"], "--with-data", "-o", "reference.zip")
    summary = bench.json("diff", "reference.zip", replay("port:corners"))
    assert (summary["status"], summary["findings"][0]["line"]) == (1, at("port samples"))
    assert summary["search"]["found"][0]["reference"]["line"] == at("reference samples")
    assert [step["command"].split()[1] for step in summary["next_steps"]] == ["extract", "run"]
    assert bench.json("diff", replay("reference"), recorded["session"])["status"] == 0
    assert bench.json("run", "--ops", "twice", "--", sys.executable, "-c", "")["status"] == 125
