"""Redaction leaves code, frames, cases and figures as they are."""

import json
import random
import shlex
import sys
from pathlib import Path

import numpy
import pytest
from report.commands import recorded, triage
from report.made_sessions import MadeSession, iterations, members
from report.test_redaction import redactor, streamed

from triage.model.plan import Arm
from triage.model.stacks import Frame
from triage.report.bundle import write_bundle
from triage.report.redaction.redactor import Redactor
from triage.report.redaction.shapes import shape_finders

COMMANDS = (Path(__file__).parents[1] / "fixtures/ml-commands.txt").read_text().splitlines()
SCRIPT = b"""\
def forward(attention, password: str, token=None, key=lambda x: x):
    token = tokenizer(x)
    password=args.password
    secret = pw2
    credentials = f"{user}:{password}"
    api_key = os.environ["API_KEY"]
    connect(password=password, url=f"https://{user}:{password}@db/{token}?key={api_key}")
    password = input("Password: ") or getpass("password:")
    print("token: " + token + "!", "password=%s" % password, f"secret={secret!r:>{n}}")
    fields = ["password", "username"], ("secret", "public"), {"eos_token": "<|im_end|>", "key": "layer1"}
    parser.add_argument("--password", "-p", help="the password of the database")
    KEYS = ["module", "module_fqn", "x0", "f_x", "nfev", "weight_qscheme"]
    return attention[128001]
"""


def as_python(found, source):
    return b"".join(found.stream([source], "python"))


@pytest.mark.parametrize("command", COMMANDS)
def test_an_ordinary_command_line_stays(command):
    assert redactor().command(shlex.split(command)) == tuple(shlex.split(command))
    assert streamed(redactor(), command) == command


@pytest.mark.parametrize(
    "line",
    [
        "    token = tokenizer(x)",
        "    connect(password=args.password, token=token)",
        "    self.api_key = load_key(path)",
        "PASS: test_conv2d_3x3s2",
        "Password: authentication failed for user reader",
        "first token: 12.5 ms, tokens: 4096, ms_per_token=1.5e-3, next_token=128001",
        "KeyError: 'model.layers.0.self_attn.q_proj.weight'",
        "Missing key: model.layers.10.mlp.fc1.weight",
        'HF_TOKEN=$HF_TOKEN DB_PASS="${DB_PASS}" SECRET=$(cat f) PWD=/proj/run1',
        "SECRETS=/tmp/tmp.Zq8vN3xLp0/store",
        "password: ${oc.env:DB_PASSWORD}",
        "the token is invalid, and the password was not given",
        '{"ev": "result", "pass": "forward", "signature": "f32[8,128]", "token": 128001}',
    ],
)
def test_ordinary_output_stays(line):
    assert streamed(redactor(), line + "\n") == line + "\n"


@pytest.mark.parametrize("option", ["--pass", "--password"])
def test_a_word_of_the_code_is_never_replaced_there(tmp_path, option):
    model = "Qwen2ForSequenceClassification128B"
    words = ("--eos-token", "128001", "--sort-key", "attention", option, "forward")
    made = MadeSession(
        tmp_path,
        environment={"MODEL": model, "PWD": "/tmp/tmp.Zq8vN3xLp0", "POSTGRES_PASSWORD": "attention"},
        command=("{python}", "{script}", *words),
        arms=(Arm("only", {"model": model}),),
    )
    made.input("/proj/m.py", SCRIPT)
    frame = Frame("/proj/m.py", 4, "forward", "secret = pw2")
    made.trial(
        "only",
        "hang",
        iterations(5, case="forward"),
        {"stdout": f"{model} 128001 /tmp/tmp.Zq8vN3xLp0"},
        frame=frame,
    )

    found = members(write_bundle(made.end()).path)
    command = json.loads(found["session.json"])["plan"]["command"]
    assert command[2:] == [*words[:-1], "forward" if option == "--pass" else "REDACTED_1"]
    assert found["inputs/script/m.py"] == SCRIPT
    for name in ("trials/0001/stdout", "trials/0001/heartbeats.jsonl"):
        assert found[name] == (made.folder / name).read_bytes()
    assert b"in forward\n    secret = pw2" in found["report.md"]


def test_a_redacted_bundle_reruns_in_an_empty_folder(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    for folder in (here, there):
        folder.mkdir()
    script = 'import sys\nAPI_KEY = "Zq8vN3xLp0Rt"\ndef forward(): print(API_KEY)\nglobals()[sys.argv[2]]()\n'
    (here / "m.py").write_text(script)
    bundle = here / recorded("--", sys.executable, "m.py", "--pass", "forward", cwd=here)["bundle"]

    assert members(bundle)["trials/0001/stdout"] == b"REDACTED_1\n"
    again = json.loads(triage("rerun", bundle, "--yes", "--json", cwd=there).stdout)
    assert [trial["verdict"] for trial in again["trials"]] == ["pass"]


def test_a_weak_guess_is_replaced_only_where_it_stands(tmp_path):
    made = MadeSession(tmp_path, command=("{python}", "{script}", "--pass", "hunter2"))
    made.trial(files={"stdout": "ran hunter2\n"})

    found = members(write_bundle(made.end()).path)
    assert json.loads(found["session.json"])["plan"]["command"][-1] == "REDACTED_1"
    assert found["trials/0001/stdout"] == b"ran hunter2\n"


def test_a_user_name_in_code_leaves_it_valid():
    cleaned = as_python(redactor(), b"marguerite = 1\nprint(marguerite)\n")

    assert b"marguerite" not in cleaned
    compile(cleaned, "m.py", "exec")


@pytest.mark.filterwarnings("ignore")
def test_a_sample_of_installed_sources_still_compiles():
    """benchmarks/over_redaction.py takes them all."""
    paths = random.Random(0).sample(sorted(Path(numpy.__file__).parents[1].rglob("*.py")), 120)
    found = Redactor(shape_finders())
    for path in paths:
        if (cleaned := as_python(found, path.read_bytes())) != path.read_bytes():
            compile(cleaned, path, "exec")
    assert found.counts.total() < len(paths) / 10
