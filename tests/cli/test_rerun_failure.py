import shutil
import subprocess
import sys

import pytest
from recorder.test_provenance import BEAT, write
from workbench import Workbench

PROJECT = {
    "pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["src"]\n',
    "conftest.py": (
        "import ctypes, pathlib, pytest\n@pytest.fixture\ndef device():\n"
        "    return ctypes.CDLL(str(pathlib.Path(__file__).parent / 'build/libdevice.so'))\n"
    ),
    "src/helpers/__init__.py": "from helpers.ops import run\n",
    "src/helpers/ops.py": (
        "import os\ndef run(device, size):\n    device.run(size * int(os.environ['LAYERS']))\n"
    ),
    "tests/test_op.py": (
        "import helpers, pytest\n@pytest.mark.parametrize('size', [1, 8])\n"
        "def test_op(device, size):\n    helpers.run(device, size)\n"
    ),
    "device.c": "#include <unistd.h>\nvoid run(int size) { while (size == 32) pause(); }\n",
}


@pytest.fixture
def elsewhere(tmp_path_factory):
    bench = Workbench(tmp_path_factory.mktemp("elsewhere"))
    yield bench
    bench.close()


def sent(bench, summary, elsewhere):
    """Only the zip is left of it."""
    shutil.move(bench.folder / summary["bundle"], elsewhere.folder / "theirs.zip")
    for path in bench.folder.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return "theirs.zip"


def test_a_pytest_repro_with_a_c_library_hangs_in_the_same_place_from_the_zip_alone(bench, elsewhere):
    write(bench.folder, PROJECT)
    subprocess.run(
        "mkdir build; cc -g -shared -fPIC device.c -o build/libdevice.so", shell=True, cwd=bench.folder
    )
    command = [sys.executable, "-m", "pytest", f"{bench.folder}/tests/test_op.py::test_op"]
    summary = bench.run("--stall", "2", command=command, LAYERS="4")
    assert summary["trials"][0]["verdict"] == "hang"
    again = elsewhere.json("rerun", "--yes", "--python", sys.executable, sent(bench, summary, elsewhere))
    assert again["failure"] == {
        "same": True,
        "text": "This is the same failure: hang at ops.py:3 in test_op.py::test_op[8].",
        "missing": [],
    }
    assert "LAYERS=4" in again["stderr"]


def test_another_failure_is_not_called_the_same_and_what_was_missing_is_named(bench, elsewhere):
    script = f"import os, sys\n{BEAT}open(sys.argv[1])\nos.environ['API_TOKEN']\n1 / 0\n"
    write(bench.folder, {"repro.py": script, "weights.bin": "weights"})
    summary = bench.run(command=[sys.executable, "repro.py", "weights.bin"], API_TOKEN="kd83Jd7sl29XmQ")
    done = elsewhere.triage("rerun", "--yes", sent(bench, summary, elsewhere))
    verdict, *missing = done.stdout.splitlines()[-3:]
    assert verdict.startswith("This is not the same failure: error (FileNotFoundError)")
    assert "The original had error (ZeroDivisionError)" in verdict
    assert "weights.bin is missing" in missing[0] and "The code read API_TOKEN" in missing[1]


def test_modules_on_the_senders_pythonpath_are_found(bench, elsewhere):
    write(bench.folder, {"bug/repro.py": f"import mine\n{BEAT}", "src/mine.py": ""})
    summary = bench.run(command=[sys.executable, "bug/repro.py"], PYTHONPATH=str(bench.folder / "src"))
    again = elsewhere.json("rerun", "--yes", sent(bench, summary, elsewhere))
    assert (again["trials"][0]["verdict"], again["failure"]["same"]) == ("pass", None)


def test_each_arms_hook_is_shown_as_it_will_run(bench):
    summary = bench.run("--vary", "prep=true,touch ran", "--before", "sh -c {prep}", command=["true"])
    shown = bench.triage("rerun", summary["bundle"]).stderr
    assert "before hook of prep=true: sh -c true" in shown and "sh -c 'touch ran'" in shown


def test_the_script_behind_a_wrapper_runs_from_the_zip_alone(bench, elsewhere):
    write(bench.folder, {"run.sh": "#!/bin/sh\npython3 train.py\n", "train.py": f"{BEAT}exit(3)\n"})
    summary = bench.run(command=["./run.sh"])
    again = elsewhere.json("rerun", "--yes", sent(bench, summary, elsewhere))
    assert again["failure"]["text"] == "This is the same failure: error (exit 3) in loop."
