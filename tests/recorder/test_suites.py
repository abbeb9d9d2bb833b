"""pytest suites and git checkouts under the real recorder."""

import json
import subprocess
import sys
import zipfile

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
NO_PLUGINS = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
SUITE = """import time, pytest
def assert_with_pcc(got):
    assert got > 0.99, str(got)
def test_close():
    print("Expected PCC: 0.9")
    print("Max ATOL Delta: 0.1, PCC: 0.9995")
def test_far():
    assert_with_pcc(0.81)
@pytest.mark.parametrize("w", [96, 128])
def test_softmax(w):
    time.sleep(600 * (w == 96))
"""


def test_a_suite_goes_on_after_its_hung_test_and_keeps_every_outcome(bench):
    (bench.folder / "test_ops.py").write_text(SUITE)
    summary = bench.run("--reset", "touch was-reset", command=[*PYTEST, "-s", "test_ops.py"], **NO_PLUGINS)
    (trial,) = summary["trials"]
    assert [(test["outcome"], test["pcc"], test["line"]) for test in trial["tests"]] == [
        ("passed", 0.9995, None),
        ("failed", 0.81, 8),
        ("hung", None, 11),
        ("passed", None, None),
    ]
    assert (trial["verdict"], [part["verdict"] for part in trial["continuations"]]) == ("hang", ["pass"])
    assert (summary["arms"][0]["failed"], summary["arms"][0]["valid"]) == (1, 1)
    assert (bench.folder / "was-reset").exists()
    assert "1 other test failed: test_far (AssertionError: 0.81" in summary["conclusion"]["text"]
    assert summary["next_steps"][0]["command"].endswith("-s 'test_ops.py::test_softmax[96]'")


def test_a_chosen_subset_runs_in_its_order_and_a_pcc_is_bad_outputs(bench):
    (bench.folder / "test_ops.py").write_text(SUITE)
    (bench.folder / "chosen").write_text("run test_ops.py::test_far\nrun test_ops.py::test_close\n")
    command = ["env", f"TRIAGE_TESTS={bench.folder}/chosen", *PYTEST]
    summary = bench.run("--stall", "60", command=command, **NO_PLUGINS)
    (trial,) = summary["trials"]
    assert [(test["id"][13:], test["pcc"]) for test in trial["tests"]] == [
        ("test_far", 0.81),
        ("test_close", 0.9995),
    ]
    assert [trial["failure"][key] for key in ("type", "line")] == ["AssertionError", 8]
    form = bench.triage("report", summary["session"], "--template", "tt-metal").stdout
    assert "Bad Outputs" in form
    assert "Area\n\ntest_ops.py::test_far" in form
    assert "in assert_with_pcc" in form


def test_a_pytest_that_dies_behind_a_clean_exit_is_no_pass(bench):
    (bench.folder / "test_ops.py").write_text("import os\ndef test_dies():\n    os._exit(0)\n")
    trial = bench.trial("--stall", "60", command=PYTEST, **NO_PLUGINS)
    assert (trial["verdict"], trial["tests"][0]["outcome"]) == ("crash", "crashed")


def test_a_checkout_neither_leaks_nor_loses(bench):
    key = "".join(f"  AAAAB3NzaC1yc2EAAAADAQABAAABAQDmadeupmadeupmadeupmadeupmadeup00{n}\n" for n in range(9))
    files = {
        "run.py": "name = 'small'\nprint('using', open(f'configs/{name}.yaml').read().split()[1])\n"
        "print('PIN=' + str(419600 * 2)); print([419600 * 2]); raise ValueError('no')",
        "configs/small.yaml": "api_key: Zq81LmXw0Pa7Yt\nlr: 3\nkey: |\n"
        f"  -----BEGIN RSA PRIVATE KEY-----\n{key}  -----END RSA PRIVATE KEY-----\n",
        "k é.cu": "old\n",
        "NOTES.md": "notes\n",
    }
    top = bench.folder / "checkout"
    (top / "configs").mkdir(parents=True)
    for name, text in files.items():
        (top / name).write_text(text)

    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
        return subprocess.check_output(["git", *identity, *words], cwd=top, text=True)

    git("init", "-q"), git("add", "."), git("commit", "-qm", "first")
    (top / "NOTES.md").write_text("a private remark\n")
    (top / "k é.cu").write_text("mended\n")
    (top / "configs/small.yaml").write_text(files["configs/small.yaml"].replace("004", "994"))
    (top / "junk").touch()
    hook = "git clean -xffdq && git -C configs/.. clean -Xfdq"
    done = bench.triage("run", "--trials", "2", "--before", hook, "--", sys.executable, "run.py", cwd=top)
    assert "holds your local changes to configs/small.yaml and k é.cu." in done.stdout
    assert not (top / "junk").exists()
    assert "sessions" not in git("add", "-An")
    with zipfile.ZipFile(next(top.glob("sessions/*.zip"))) as bundle:
        members = {name.partition("/")[2]: bundle.read(name) for name in bundle.namelist()}
    assert b"lr: 3" in members["inputs/script/configs/small.yaml"]
    everything = b"".join(members.values())
    assert b"+mended" in everything
    assert [word for word in (b"private remark", b"Zq81Lm", b"madeup", b"839200") if word in everything] == []
    trials = json.loads(members["summary.json"])["trials"]
    assert [trial["dumps"][0]["stacks"][0]["header"] for trial in trials] == ["ValueError: no"] * 2
