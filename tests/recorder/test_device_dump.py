"""--device-dump on stand-ins for the driver and the tools. test_on_gpu.py has a real card."""

import socket
import subprocess
import zipfile

import psutil
import pytest
from fake_cards import tenstorrent_card
from workbench import FIXTURES, last_evidence

from triage.devices.cuda_dump import read_kernels
from triage.devices.probe import ProbeError
from triage.devices.tool_log import Deadline
from triage.devices.tt_triage import INSPECTOR_ADDRESS
from triage.model.evidence import Evidence, Kernel
from triage.model.plan import Plan
from triage.recorder.evidence.device_dump import DeviceDump

# What cuda-gdb printed for dumps of an H200.
SAMPLES = FIXTURES / "cuda_gdb"
# Made-up ops, written by the serializer in ttnn 0.81.1.
REPORT = FIXTURES / "ttnn_output/tt-triage-report.txt"
DRIVER = """
def path(name):
    return os.environ[name].replace("%p", str(os.getpid()))
def dump_and_abort():
    open(path("CUDA_COREDUMP_FILE"), "w").write("large")
    print("CUDA error: unspecified launch failure", file=sys.stderr)
    os.unlink(path("CUDA_COREDUMP_PIPE"))
    os.abort()
os.mkfifo(path("CUDA_COREDUMP_PIPE"))
pipe = os.open(path("CUDA_COREDUMP_PIPE"), os.O_RDWR)
iterate(5)
"""
SERVER = f"""
import socket
host, port = os.environ["{INSPECTOR_ADDRESS}"].split(":")
server = socket.create_server((host, int(port)))
open("port", "w").write(port)
iterate(5)
time.sleep(600)
"""
TT_TRIAGE = f"""echo "$*" > asked
for word; do case $word in --llm-output-path=*) cp {REPORT} "${{word#*=}}";; esac; done"""


def kernels_in(bench, answer):
    bench.tool("cuda-gdb", answer)
    (bench.folder / "core.1").touch()
    return read_kernels(
        str(bench.folder / "bin/cuda-gdb"), 1, bench.folder, bench.folder / "log", Deadline(30)
    )


def dump_of(bench, vendor, processes):
    dump = DeviceDump(Plan("repro", (), (), vendor=vendor), bench.folder, bench.folder, Deadline(30))
    return dump.at_hang(Evidence(0, "stall"), processes)


def test_a_hang_gets_its_kernel_and_the_abort_of_the_dump_is_no_finding(bench):
    bench.tool("cuda-gdb", f"cat {SAMPLES / 'two-streams.txt'}")
    command = bench.script(DRIVER + "os.read(pipe, 1); dump_and_abort()")
    summary = bench.run("--device-dump", "--fail-on", "CUDA error", command=command)
    (trial,) = summary["trials"]
    assert (trial["verdict"], "also" in trial["reason"]) == ("hang", False)
    assert "The device dump aborts the process" in str(summary)
    assert trial["env"]["CUDA_ENABLE_USER_TRIGGERED_COREDUMP"] == "1"
    details = {"grid": "(2,1,1)", "block": "(64,1,1)", "device": "0"}
    first, second = last_evidence(bench).kernels
    assert first == Kernel("wait_for_peer_flag", "/src/kernels.cu", 6, details)
    assert second.name == "wait_for_peer_flag"
    with zipfile.ZipFile(bench.folder / summary["bundle"]) as bundle:
        names = " ".join(bundle.namelist())
    assert ("stacks/cuda-gdb-" in names, "core." in names) == (True, False)


def test_a_fault_gets_the_line_that_raised_it(bench):
    bench.tool("cuda-gdb", f"cat {SAMPLES / 'illegal-address.txt'}")
    assert (
        bench.trial("--device-dump", command=bench.script(DRIVER + "dump_and_abort()"))["verdict"] == "crash"
    )
    (kernel,) = last_evidence(bench).kernels
    assert (kernel.name, kernel.file, kernel.line) == ("ns::scatter_rows<float, 3>", "/src/kernels.cu", 9)
    assert kernel.details["exception"] == "Warp Illegal Address"


def test_a_kernel_of_torch_has_a_short_name_and_no_line(bench):
    (kernel,) = kernels_in(bench, f"cat {SAMPLES / 'torch-assert.txt'}")
    assert (kernel.name, kernel.line) == ("at::native::index_elementwise_kernel<...>", None)
    assert kernel.details["exception"] == "Assertion failed"


def test_an_idle_card_is_told_from_a_dump_that_cannot_be_read(bench):
    assert kernels_in(bench, f"cat {SAMPLES / 'idle.txt'}") == []
    with pytest.raises(ProbeError, match="cuda-gdb exited 1: unknown format"):
        kernels_in(bench, "echo unknown format; exit 1")


def test_with_no_card_the_dump_is_one_gap(bench):
    (gap,) = dump_of(bench, "none", []).gaps
    assert "no card is in sight" in gap


def test_tt_triage_is_pointed_at_the_trials_own_inspector(bench):
    tenstorrent_card(bench)
    bench.tool("tt-triage", TT_TRIAGE)
    bench.trial("--device-dump", "--no-reset", command=bench.script(SERVER))
    assert (
        f"--inspector-rpc-port={(bench.folder / 'port').read_text()} " in (bench.folder / "asked").read_text()
    )
    named, unnamed = last_evidence(bench).kernels
    assert named.name == "GridSampleOperation (trace id: 2)"
    assert named.details["previous op"] == "MatmulDeviceOperation"
    assert named.details["cores"].startswith("0:1-1 (0,0), 0:2-1 (1,0)")
    assert (unnamed.name, "previous op" in unnamed.details) == ("op 43", False)


def test_tt_triage_is_not_run_when_the_inspector_is_another_process(bench, monkeypatch):
    tenstorrent_card(bench)
    bench.tool("tt-triage", TT_TRIAGE)
    monkeypatch.chdir(bench.folder)
    with socket.create_server(("127.0.0.1", 0)) as other:
        for name, value in {**bench.env, INSPECTOR_ADDRESS: f"127.0.0.1:{other.getsockname()[1]}"}.items():
            monkeypatch.setenv(name, value)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stuck:
            (gap,) = dump_of(bench, "tenstorrent", [psutil.Process(stuck.pid)]).gaps
    assert not (bench.folder / "asked").exists()
    assert "no process of this trial serves the Inspector" in gap


def test_columns_are_found_by_their_headings_and_an_inlined_place_is_the_innermost(bench):
    text = (SAMPLES / "illegal-address.txt").read_text().replace("Parent ", "").replace("      -   0", "   3")
    inlined = text.replace("(kernels.cu:9)", "(util.cuh:12 in load inlined from main.cu:40)")
    (bench.folder / "answer").write_text(inlined)
    (kernel,) = kernels_in(bench, f"cat {bench.folder / 'answer'}")
    assert (kernel.name, kernel.location) == ("ns::scatter_rows<float, 3>", "util.cuh:12")
    assert (kernel.details["device"], kernel.details["block"]) == ("3", "(32,1,1)")


def test_a_dump_that_fails_is_said_with_the_answer(bench):
    summary = bench.run("--device-dump", "--vendor", "none", command=bench.script("iterate(5); block()"))
    assert "The device dump failed: no card is in sight" in summary["conclusion"]["text"]
