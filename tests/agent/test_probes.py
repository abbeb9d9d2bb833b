"""The agent's shape, and a probe that is added to a copy of it as one file and one row."""

import ast
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from made_op_logs import AGENT
from workbench import FIXTURES

from triage.agent._triage_agent.probe_table import chosen_probes
from triage.model.stacks import Frame
from triage.ops.log.reader import read_logs
from triage.recorder.command import environment_with

PROBE = """
from ..oplog.probing import Probe

class Again(Probe):
    def around(self, call):
        if self.parameter not in call.name:
            return
        self.record_at(call.number, call.site, framework=call.framework)
        result = yield
        again = call.function(*call.args, **call.kwargs)
        if call.framework == "ttnn":
            import torch
            torch.ones(1)
            result, again = result.values, again.values
        self.record_at(call.number, call.site, results=[result.tolist(), again.tolist()])
"""
SCRIPT = """
import torch, ttnn
x = ttnn.to_device(ttnn.Tensor([1.0], ttnn.float32), ttnn.open_device(device_id=0))
x + x
(torch.ones(1) + 2).neg()
"""


def test_a_probe_wraps_ops_of_both_frameworks_beside_hash_and_its_records_can_be_read(tmp_path):
    package = shutil.copytree(AGENT, tmp_path / "agent") / "_triage_agent"
    (package / "probes/again.py").write_text(PROBE)
    table = package / "probe_table.py"
    table.write_text(table.read_text().replace("PROBES = {", 'PROBES = {"again": ("Again", ""),', 1))
    path = f"{package.parent}:{FIXTURES / 'standin_ttnn'}"
    env = {"PYTHONPATH": path, "TRIAGE_OPS": "hash+again=add", "TRIAGE_TRIAL_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", SCRIPT], env=environment_with(env), check=True)
    (log,) = read_logs(tmp_path / "ops")
    ops = [log.op(row) for row in range(len(log))][-4:]
    assert [op.op for op in ops if op.hash] == ["ttnn.add", "ones", "add", "neg"]
    sites = log.site[-4:]
    assert list(log.records("again")) == [
        {"record": "op", "number": ops[0].number, "site": sites[0], "framework": "ttnn"},
        {"record": "op", "number": ops[0].number, "site": sites[0], "results": [[2], [2]]},
        {"record": "op", "number": ops[2].number, "site": sites[2], "framework": "torch"},
        {"record": "op", "number": ops[2].number, "site": sites[2], "results": [[3], [3]]},
    ]


@pytest.mark.parametrize(
    ("spec", "chosen"),
    [("log", {}), ("log+hash", {"hash": ""}), ("hash=1", {"hash": "1"}), ("hash+nope", None), (None, None)],
)
def test_a_spec_names_probes_and_their_parameters(spec, chosen):
    assert chosen_probes(spec) == chosen


def test_the_agent_is_shallow_shadows_nothing_parses_on_python_3_8_and_imports_nothing_of_triage():
    files = {path.relative_to(AGENT): path.read_text() for path in Path(AGENT).rglob("*.py")}
    assert {path.parts[0] for path in files} == {"__init__.py", "sitecustomize.py", "_triage_agent"}
    for path, source in files.items():
        assert len(path.parts) <= 3
        for node in ast.walk(ast.parse(source, feature_version=(3, 8))):
            if isinstance(node, ast.ImportFrom):
                assert node.level < len(path.parts), path
            if isinstance(node, (ast.Import, ast.ImportFrom)):
                assert not ast.unparse(node).split()[1].startswith("triage"), path


@pytest.mark.parametrize(
    "file",
    [
        "/src/triage/agent/_triage_agent/pytorch/mode.py",
        "/src/triage/agent/_triage_agent/_triage_ops/pytorch/mode.py",
        "_triage_ops/pytorch/mode.py",
    ],
)
def test_the_op_logs_frames_are_not_the_users_in_stacks_of_any_release(file):
    assert not Frame(file, 1, "dispatch").own
