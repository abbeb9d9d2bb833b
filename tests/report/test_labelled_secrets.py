"""Labels, crossed with syntaxes and places: no secret reaches a bundle."""

import gzip
import json
import random
import re
import shlex
import string
from contextlib import closing

import pytest
from report.made_sessions import FACTS, START, MadeSession, members
from report.test_redaction import redactor, streamed

from triage.logs.open_any import open_reader
from triage.model import journal
from triage.model.environment import Environment
from triage.model.plan import Arm
from triage.model.stacks import Frame
from triage.report.bundle import write_bundle
from triage.report.report_data import Privacy, gather
from triage.text.secret_names import is_secret_name

CERTAIN = """
    password PASSWORD passwd DB_PASS db_pwd SECRET_KEY WANDB_API_KEY apiKey x-api-key client_secret SSHPASS
    PGPASSWORD MYSQL_PWD HF_TOKEN accessToken aws_secret_access_key db.password passphrase ADMIN_PW
    private-key PASSWORD_PROD credentials SECRET_KEY_BASE
"""
WEAK = "token pass pwd auth sig cookie MY_KEY service_token sessionid"
PYTHON = [
    'L = "V"',
    "L='V'  # mine",
    'L: str = "V"',
    'L: Optional[bytes] = b"V"',
    'L = (\n    "V"\n)',
    'L = """V"""',
    'L = SecretStr("V")',
    'connect(host="db", L="V")',
    'def f(L="V"): pass',
    'os.environ["L"] = "V"',
    'os.environ.setdefault("L", "V")',
    'x = os.getenv("L", "V")',
    'x = os.environ.get("L") or "V"',
    'x = {"L": "V", "n": 1}',
    'p.add_argument("--L", type=str, default="V")',
    'run(["tool", "--L", "V"])',
    'os.system("tool --L=V now")',
    'os.system(f"L=V tool {x}")',
    'x = "{\\"L\\": \\"V\\"}"',
    "# L: V",
]
OTHERS = [
    "L=V",
    "export L='V'",
    "L=V python run.py",
    "tool --L V --fast",
    "tool --L=V",
    "tool +db.L=V",
    "x=${L:-V}",
    "L = V",
    "L = V\r",
    "L: V",
    "  L: 'V' # mine",
    "L: |\n  V\nnext: 1",
    "- name: L\n  value: V",
    '{"L": "V"}',
    '{"msg": "{\\"L\\": \\"V\\"}"}',
    "{'L': 'V'}",
    "Namespace(lr=0.1, L='V')",
    "<L>V</L>",
    "Server=db;L=V;Timeout=3",
    "GET https://example.org/a?v=1&L=V&x=2",
    "> L: V",
    "\x1b[32mL\x1b[0m=\x1b[1mV\x1b[0m",
    "ENV L V",
]
TOOLS = [
    "sshpass -p V ssh -p 22 box reboot",
    "sshpass -p'V' scp a box:",
    "curl -sS -u name:V https://example.org",
    "curl https://example.org --user 'name:V'",
    "curl -H 'Authorization: Bearer V' https://example.org",
    "curl -H 'Cookie: theme=dark; sid=V' https://example.org",
    "mysql -u root -pV db",
    "mysqldump -h db \\\n  -pV db",
    "docker login -u me -p V registry.example",
    "echo V | docker login -u me --password-stdin",
    "echo 'V' | sudo -S tt-smi -r",
    "redis-cli -h db -a V ping",
    "ipmitool -I lanplus -H bmc -U admin -P V power cycle",
    "mongosh -u me -p V",
    "smbclient //box/share -U me%V",
    "openssl enc -d -pass pass:V",
    "git clone https://me:V@git.example/x",
    "machine api.example login me password V",
    "aws configure set aws_secret_access_key V",
    'subprocess.run(["sshpass", "-p", "V", "ssh", "box"])',
    'requests.get(url, auth=("me", "V"))',
    "CREATE USER me IDENTIFIED BY 'V';",
    "Set-Cookie: sid=V; Path=/",
]


def filled(template, label, value):
    return re.sub(r"(?<![A-Z])[LV](?![A-Z])", lambda found: label if found[0] == "L" else value, template)


def generated(rng):
    return "".join(rng.choices(string.ascii_letters + string.digits, k=rng.randrange(14, 40))) + "x7"


@pytest.mark.parametrize("template", PYTHON + OTHERS)
def test_a_labelled_value_is_replaced_and_nothing_else(template):
    rng = random.Random(template)
    cases = [(label, generated(rng)) for label in f"{CERTAIN} {WEAK}".split()]
    cases += [(label, value) for label in CERTAIN.split() for value in ("hunter2", "sunshine", "p@ss!w0rd")]
    for label, value in cases:
        name = label.replace("-", "_") if template in PYTHON else label
        text = filled(template, name, value) + "\n"
        for syntax in ("text", "python") if template in PYTHON else ("text",):
            cleaned = b"".join(redactor().stream([text.encode()], syntax)).decode()
            assert value not in cleaned
            assert cleaned == text.replace(value, "REDACTED_1") or "\x1b" in text


@pytest.mark.parametrize("template", TOOLS)
@pytest.mark.parametrize("value", ["hunter2", "Zq8vN3xLp0RtW5yB", "p@ss!w0rd"])
def test_the_password_of_a_common_tool_is_replaced(template, value):
    assert value not in streamed(redactor(), filled(template, "", value) + "\n")


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("password = correct horse battery staple\n", "password = REDACTED_1\n"),
        ("DB_PASS=a;b&c=d,e)\n", "DB_PASS=REDACTED_1\n"),
        ("\ufeffpassword: pässwörd # mine\r\n", "\ufeffpassword: REDACTED_1 # mine\r\n"),
        ("password = super_secret_password\n", "password = REDACTED_1\n"),
        ("DB_PASSWORD=pa$$w0rd\n", "DB_PASSWORD=REDACTED_1\n"),
        ("API key: abc123def456\n", "API key: REDACTED_1\n"),
        ('auth = "me:hunter2"\n', 'auth = "REDACTED_1"\n'),
        ('API_KEYS = ["ab12cd34", "ef56gh78"]\n', 'API_KEYS = ["REDACTED_1", "REDACTED_2"]\n'),
        ("AccountKey=ab1+/c==;Suffix=core\n", "AccountKey=REDACTED_1;Suffix=core\n"),
        ("curl -u 'me:two words' x\n", "curl -u 'me:REDACTED_1' x\n"),
        ("UID=me;PWD=hunter2;\n", "UID=me;PWD=REDACTED_1;\n"),
        ("db_pass: 12 angry monkeys\n", "db_pass: REDACTED_1\n"),
        ("password: 123456\n", "password: REDACTED_1\n"),
        ("sshpass -p 'two words' ssh -p 2222 box\n", "sshpass -p 'REDACTED_1' ssh -p 2222 box\n"),
    ],
)
def test_an_awkward_password_is_replaced_whole(text, kept):
    assert streamed(redactor(), text) == kept


def test_one_notion_of_a_secret_name():
    assert all(map(is_secret_name, f"{CERTAIN} {WEAK} SLACK_WEBHOOK_URL SENTRY_DSN".split()))
    harmless = "LAYERS EOS_TOKEN sort_key TOKENIZERS_PARALLELISM SSH_AUTH_SOCK MAX_TOKENS HF_TOKEN_PATH PATH"
    assert not [name for name in harmless.split() if is_secret_name(name)]


@pytest.mark.parametrize("seed", range(4))
def test_no_labelled_secret_reaches_a_bundle_from_any_place(tmp_path, seed):
    rng, secrets = random.Random(seed), []
    labels = [label for label in f"{CERTAIN} {WEAK}".split() if label.isidentifier() and label != "pass"]

    def secret():
        secrets.append(generated(rng))
        return secrets[-1]

    def lines(templates, count=4):
        return "".join(
            filled(each, rng.choice(labels), secret()) + "\n" for each in rng.sample(templates, count)
        )

    def anything():
        return lines(PYTHON + OTHERS + TOOLS)

    def variables():
        return {label: secret() for label in rng.sample(labels, 3)}

    inherited, script = variables(), lines(PYTHON, 8) + f'API_KEY = "{secret()}"\n'
    unlabelled = " ".join([secrets[-1], *inherited.values()])
    made = MadeSession(
        tmp_path,
        Environment(FACTS.host, variables={**variables(), "TT_OPTIONS": anything()}),
        inherited,
        command=("{python}", "{script}", *shlex.split(lines(OTHERS[3:6], 3) + lines(TOOLS[:7], 2))),
        arms=(Arm("only", variables(), variables()),),
        **{hook: lines(TOOLS) for hook in ("before", "on_stall", "reset")},
    )
    made.input("/proj/repro.py", script.encode())
    made.input("helper.py", lines(PYTHON).encode(), "helper")
    for name in ("a.ini", "b.yaml", ".env"):
        made.input(name, lines(OTHERS).encode(), "attachment")
    made.input("wide.ini", lines(OTHERS[:2], 1).encode("utf-16"), "attachment")
    files = {name: anything() + unlabelled for name in ("stdout", "stderr", "reset.log", "collected/x.log")}
    beats = [{"ev": "open", **variables()}, {"ev": "result", "table": "t", "note": anything(), **variables()}]
    made.trial("only", "hang", beats, files, anything(), Frame("repro.py", 1, "main", lines(PYTHON, 1)))
    made.record(journal.NoteAdded(START, anything()))

    found = members(write_bundle(made.end()).path)
    texts = {name: data.replace(b"\0", b"").decode(errors="replace") for name, data in found.items()}
    assert not [(name, each) for name, text in texts.items() for each in secrets if each[:12] in text]
    compile(found["inputs/script/repro.py"], "repro.py", "exec")
    for name in ("journal.jsonl", "trials/0001/heartbeats.jsonl"):
        assert all(isinstance(json.loads(line), dict) for line in found[name].splitlines())


def test_a_secret_that_is_labelled_only_in_the_trimmed_middle_of_a_log_is_replaced(tmp_path):
    half = (" " * 4000 + "\n") * 4400
    log = f"{half}password: Zq8vN3xLp0Rt\n{half}sent Zq8vN3xLp0Rt\n"
    made = MadeSession(tmp_path)
    made.trial(verdict="error", files={"stderr": "sent Zq8vN3xLp0Rt\n", "reset.log": log})
    found = members(write_bundle(made.end(), most_bytes=100_000).path)
    assert b"password:" not in found["trials/0001/reset.log"]
    assert b"sent REDACTED_1" in found["report.md"]
    assert not [name for name, data in found.items() if b"Zq8vN3xLp0Rt" in data]


@pytest.mark.parametrize(
    "before",
    ["\0x\0\n", "password: Other7x9Value\n" * 60, "50%\r" * 300_000],
    ids=["binary bytes", "repeats", "one long line"],
)
def test_a_labelled_secret_is_learned_whatever_comes_before_it(tmp_path, before):
    made = MadeSession(tmp_path)
    log = f"the job starts\n{before}\rpassword: Zq8vN3xLp0Rt\r{before * 2}"
    made.trial(verdict="error", files={"stdout": log, "stderr": "sent Zq8vN3xLp0Rt\n"})
    assert members(write_bundle(made.end()).path)["trials/0001/stderr"].startswith(b"sent REDACTED_")


def test_any_number_of_labelled_secrets_is_learned(tmp_path):
    rng = random.Random(0)
    secrets = [f"made-up-{generated(rng)}" for _ in range(400)]
    labelled = "".join(f"password: {secret}\n" for secret in [*secrets, "839201"])
    bare = "".join(f"sent {secret}\n" for secret in [*secrets, f"{secrets[-1][:14]}…", "839201"])
    made = MadeSession(tmp_path)
    made.trial(verdict="error", files={"stdout": labelled, "stderr": bare + "loss 0.839201 1839201\n"})
    kept = members(write_bundle(made.end()).path)["trials/0001/stderr"].decode()
    assert re.sub(r"sent REDACTED_\d+…?\n", "", kept) == "loss 0.839201 1839201\n"


def test_a_secret_is_learned_from_a_gzipped_log(tmp_path):
    log = 'password: Zq8vN3xLp0Rt\nTraceback (most recent call last):\n  File "a.py", line 1, in f\n'
    (tmp_path / "job.log.gz").write_bytes(gzip.compress(f"{log}ValueError: Zq8vN3xLp0Rt\n".encode()))
    with closing(open_reader(tmp_path / "job.log.gz", follow=False)) as reader:
        assert "ValueError: REDACTED_1" in gather(reader, Privacy()).summary.conclusion.text
