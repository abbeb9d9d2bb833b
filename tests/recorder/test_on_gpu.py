"""--device-dump on a real NVIDIA card, under an interpreter that has torch."""

import os
import shutil
import subprocess
import sys

import pytest
from workbench import FIXTURES, last_evidence

pytestmark = pytest.mark.skipif(
    not (os.path.exists("/dev/nvidiactl") and shutil.which("nvcc") and shutil.which("cuda-gdb")),
    reason="needs an NVIDIA card, nvcc and cuda-gdb",
)
SOURCE = FIXTURES / "cuda/kernels.cu"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("cuda") / "libkernels.so"
    flags = ["-lineinfo", "-arch=native", "-shared", "-Xcompiler", "-fPIC"]
    subprocess.run(["nvcc", *flags, SOURCE, "-o", path], check=True)
    return path


@pytest.fixture
def train(bench, library):
    shutil.copy(library, bench.folder)
    (bench.folder / "bin/nvidia-smi").unlink()

    def run(*words):
        command = [sys.executable, str(FIXTURES / "cuda/train.py"), *words]
        return bench.trial("--device-dump", "--stall", "2", "--fail-on", "CUDA error", command=command)

    return run


def source_of(kernel):
    assert kernel.file == str(SOURCE)
    return SOURCE.read_text().splitlines()[kernel.line - 1].strip()


@pytest.mark.parametrize("words", [[], ["--graph"]], ids=["eager", "graph"])
def test_a_long_kernel_is_named_with_its_line(bench, train, words):
    trial = train(*words)
    (kernel,) = last_evidence(bench).kernels
    assert (kernel.name, kernel.details["grid"]) == ("wait_for_peer_flag", "(2,1,1)")
    assert source_of(kernel).startswith("while (!*flag")
    assert trial["verdict"] == "hang"
    assert "also" not in trial["reason"]


@pytest.mark.parametrize("words", [[], ["--graph"]], ids=["eager", "graph"])
def test_the_kernel_of_an_illegal_access_is_named(bench, train, words):
    assert train("--fault", "store", *words)["verdict"] == "crash"
    (kernel,) = last_evidence(bench).kernels
    assert kernel.name == "scatter_rows"
    assert source_of(kernel).startswith("out[threadIdx.x")
    assert "Address" in kernel.details["exception"]


def test_an_armed_trial_passes_and_is_not_dumped(bench, train):
    assert train("--fault", "none")["verdict"] == "pass"
    assert not list(bench.folder.rglob("core.*"))
