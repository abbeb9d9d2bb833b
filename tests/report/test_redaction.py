import base64
import json
import random
from dataclasses import replace
from urllib.parse import quote

import pytest
from report.made_sessions import DIGEST, FACTS, HOST, MadeSession, members, report_data

from triage.report.bundle import write_bundle
from triage.report.redaction.identity import identity_finders, stand_in
from triage.report.redaction.redactor import OVERLAP, Redactor
from triage.report.redaction.secrets import secret_finders, secrets_in_variables
from triage.report.redaction.shapes import shape_finders
from triage.report.report_data import Privacy
from triage.text.errors import UserError

SECRET = 'p@ss/w"rd\\ é+42'
BODY = "Ab3dEf6hIj9lMn2pQr5tUv8xYz1bCd4fGh7j"


def redactor(host=HOST, **environment) -> Redactor:
    known = secret_finders(secrets_in_variables(environment.items()))
    return Redactor([*known, *shape_finders(), *identity_finders([host])])


def streamed(redactor: Redactor, text: str) -> str:
    return b"".join(redactor.stream([text.encode()])).decode()


@pytest.mark.parametrize(
    "spelling",
    [SECRET, json.dumps(SECRET)[1:-1], repr(SECRET)[1:-1], quote(SECRET, safe="")],
    ids=["plain", "json", "repr", "url"],
)
def test_a_secret_value_is_removed_however_it_is_spelled(spelling):
    assert streamed(redactor(DB_PASSWORD=SECRET), f"before {spelling} after\n") == "before REDACTED_1 after\n"


def test_a_secret_is_removed_in_base64_and_when_cut_short_or_split_by_colour():
    found = redactor(MY_KEY=BODY)

    assert BODY[:8] not in found.text(f"error: bad key {BODY[:20]}…")
    assert "REDACTED_1" in found.text(base64.b64encode(BODY.encode()).decode())
    coloured = f"\x1b[1mkept\x1b[0m.\n{BODY[:5]}\x1b[01;31m\x1b[K{BODY[5:9]}\x1b[m\x1b[K{BODY[9:]}\n"
    assert streamed(found, coloured) == "\x1b[1mkept\x1b[0m.\nREDACTED_1\n"


@pytest.mark.parametrize(
    "template",
    [
        "ghp_{}",
        "hf_{}",
        "glpat-{}",
        "sk-{}",
        "xoxb-{}",
        "https://ci:{}@git.example/repo.git",
        "https://{}@git.example/repo.git",
        "Authorization: Bearer {}",
        "GET /data?access_token={}&x=1",
        '{{"password": "{}"}}',
        "-----BEGIN OPENSSH PRIVATE KEY-----\n{0}\n{0}\n-----END OPENSSH PRIVATE KEY-----",
    ],
)
def test_a_secret_of_a_known_shape_is_removed(template):
    cleaned = streamed(redactor(), f"before {template.format(BODY)} after\n")

    assert BODY[:10] not in cleaned
    assert cleaned.startswith("before ") and cleaned.endswith(" after\n")


def test_secrets_on_a_command_line_are_known_by_their_option():
    words = ["run", "--api-key", "one", "--token=two", "--max-tokens", "5", "sh", "-c", "PASSWORD=three ./go"]

    assert " ".join(redactor().command(words)) == (
        "run --api-key REDACTED_1 --token=REDACTED_2 --max-tokens 5 sh -c PASSWORD=REDACTED_3 ./go"
    )


def test_ordinary_text_stays_as_it_is():
    found = redactor(TOKENIZERS_PARALLELISM="false", USE_AUTH="1", SSH_AUTH_SOCK="/run/agent.sock", KEY="abc")
    text = (
        "token = tokens.pop(); password = getpass()\n"
        "sk-learn-is-not-a-key-at-all task-1234567890123456789012\n"
        "false 1 /run/agent.sock abc ssh://git@git.example/x.git https://example.org:8080/a@b\n"
    )

    assert streamed(found, text) == text


@pytest.mark.parametrize(
    ("user", "host"), [("root", "vm"), ("user", "gpu"), ("ubuntu", "worker"), ("i", "t"), ("ms", "a")]
)
def test_short_and_ordinary_names_do_not_mangle_text(user, host):
    found = redactor({"user": user, "name": host, "home": "/root" if user == "root" else f"/home/{user}"})
    text = (
        "the root cause is a user error in the vm on a gpu; import torch; chroot /var/root_fs\n"
        'dispatch=worker on ubuntu 22.04, connect(user=user), {"ev": "iter", "i": 1, "ms": 2.5, "t": 3}\n'
    )

    assert streamed(found, text) == text


def test_short_names_are_replaced_where_they_plainly_are_names():
    user, host = stand_in("user", "bob"), stand_in("name", "vm")
    found = redactor({"user": "bob", "name": "vm", "home": "/home/bob"})

    cleaned = streamed(found, "bob@vm:/home/bob/x /scratch/bob/y USER=bob hostname: vm /home/bobby")
    assert (
        cleaned == f"{user}@{host}:/home/{user}/x /scratch/{user}/y USER={user} hostname: {host} /home/bobby"
    )


def test_stand_ins_are_stable_and_a_second_pass_changes_nothing():
    text = f"Marguerite on lab-box-17.corp ran /home/marguerite/a.py with ghp_{BODY}"
    once = redactor().text(text)

    assert "arguerite" not in once and "lab-box" not in once
    assert once == redactor().text(text) == redactor().text(once)


def test_a_stream_gives_the_same_however_it_is_split():
    rng = random.Random(0)
    lines = [
        f"{'x' * rng.randrange(300)} {rng.choice([SECRET, '/home/marguerite', ''])}\n" for _ in range(3000)
    ]
    data = "".join(lines).encode()
    whole = b"".join(redactor(DB_PASSWORD=SECRET).stream([data]))

    assert len(data) > 4 * OVERLAP and b"REDACTED_1" in whole
    for step in (7919, OVERLAP, OVERLAP + 1):
        blocks = (data[start : start + step] for start in range(0, len(data), step))
        assert b"".join(redactor(DB_PASSWORD=SECRET).stream(blocks)) == whole


@pytest.mark.parametrize("varied", [False, True], ids=["repeated lines", "distinct lines"])
def test_a_long_coloured_log_is_redacted_as_its_lines_are(varied):
    rng = random.Random(0)
    words = ("".join(rng.choices("lmnoxyz", k=9)) if varied else "shard" for _ in range(3000))
    log = "".join(f"\x1b[36m/home/marguerite/a.py\x1b[0m {word} {at}\n" for at, word in enumerate(words))
    split = f"/home/mar\x1b[31mguerite/b lab-\x1b[mbox-17\n{BODY[:4]}\x1b[31m{BODY[4:]}\npw=\x1b[1mhunter2\n"
    home, host = stand_in("home", HOST["home"]), stand_in("name", HOST["name"])
    kept = log.replace(HOST["home"], home)

    cleaned = streamed(redactor(MY_KEY=BODY), log + split + log)
    assert cleaned == f"{kept}{home}/b {host}\nREDACTED_1\npw=REDACTED_2\n{kept}"


def test_patterns_leave_heartbeats_digests_and_figures_intact(tmp_path):
    made = MadeSession(tmp_path, redact=(r"[0-9a-f]{16}", r"\d+\.\d+"))
    beat = {"ev": "iter", "i": 0, "ms": 12.5, "digest": DIGEST, "job": "Project-Orion 00112233aabbccdd"}
    made.trial(beats=[beat])
    bundled = write_bundle(made.end(), privacy=Privacy(patterns=["Project-[A-Z][a-z]+"]))

    found = members(bundled.path)
    kept = json.loads(found["trials/0001/heartbeats.jsonl"])
    assert kept == {**beat, "job": kept["job"]} and kept["job"].count("REDACTED_") == 2
    assert not [name for name, data in found.items() if b"Project-" in data]
    assert "matches of --redact pattern 3" in [each.what for each in bundled.manifest.replaced]
    assert json.loads(found["summary.json"])["trials"][0]["digests"][0]["value"] == DIGEST


def test_a_pattern_that_is_no_regular_expression_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"--redact \(oops is no regular expression"):
        report_data(MadeSession(tmp_path).end(), Privacy(patterns=["(oops"]))


def test_the_report_tells_what_was_replaced_without_giving_it_away(tmp_path):
    facts = replace(FACTS, variables={"NCCL_AUTH_TOKEN": BODY, "NCCL_DEBUG": "INFO"})
    report = members(write_bundle(MadeSession(tmp_path, facts).end()).path)["report.md"].decode()

    assert "NCCL_AUTH_TOKEN=REDACTED_1\nNCCL_DEBUG=INFO" in report
    assert "- the value of NCCL_AUTH_TOKEN by REDACTED_n" in report
    assert f"- the host name by {stand_in('name', HOST['name'])}" in report
