"""What holds for every shipped repro."""

import re
import subprocess
import sys

import pytest

SCRIPTS = [
    "cublas_determinism.py",
    "demo.py",
    "grid_sample_divergence.py",
    "grid_sample_graph.py",
    "grid_sample_trace.py",
    "naf_sampler.py",
    "stage_drift.py",
]


def without_packages(script, *arguments):
    command = [sys.executable, "-S", "-E", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_list_is_complete(repros):
    assert sorted(path.name for path in repros.glob("*.py")) == SCRIPTS


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_bare_interpreter_gives_help_and_names_what_it_lacks(repros, script):
    assert "--out FILE" in without_packages(repros / script, "--help").stdout
    refused = without_packages(repros / script)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert re.fullmatch(r".*cannot import numpy.*install it.*\n", refused.stderr)


@pytest.mark.parametrize(
    "command",
    [
        "cublas_determinism.py",
        "grid_sample_graph.py",
        "grid_sample_divergence.py --device cuda",
        "stage_drift.py --device cuda",
        "naf_sampler.py --sampler kernel",
    ],
)
def test_a_missing_gpu_is_named_and_never_replaced_by_the_cpu(run, command):
    assert "needs a CUDA GPU" in run(*command.split()).refusal()


def test_no_repro_imports_triage(repros):
    importing = re.compile(r"^\s*(from|import) triage\b", re.MULTILINE)
    assert [path for path in repros.rglob("*.py") if importing.search(path.read_text())] == []


def test_every_kernel_source_is_listed_for_the_bundle(repros):
    listed = re.findall(r'"(naf/cuda/[^"]+)"', (repros / "naf_sampler.py").read_text())
    assert {repros / name for name in listed} == set((repros / "naf" / "cuda").iterdir())


def test_the_example_in_the_guide_runs(run, write, repros):
    guide = (repros.parent / "docs" / "write-a-repro.md").read_text()
    outcome = run(write("product.py", re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1]))
    assert (outcome.status, len(outcome.events("iter"))) == (0, 100)
    assert outcome.rows("accuracy")[0]["ok"]
