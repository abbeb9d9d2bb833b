import gzip
import hashlib
import json
import os
import random
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from report.made_sessions import ETH, FACTS, MadeSession, eth_against_worker, iterations, members, report_data

from triage.report.bundle import write_bundle
from triage.report.report_data import Privacy
from triage.report.summary_json import summary_json
from triage.session import layout
from triage.text.errors import UserError

TOKEN = "s3cr3t-Value-0f-the-token"


def test_a_bundle_holds_the_session_and_a_hash_of_each_member(tmp_path):
    made = eth_against_worker(tmp_path)
    made.input("grid.npy", b"\x93NUMPY\x01\x00grid", "attachment")
    made.write("trials/0004/collected/watcher.log", "core (1,1) waits\n")
    bundled = write_bundle(made.end())

    found = members(bundled.path)
    manifest = json.loads(found.pop("manifest.json"))
    assert (bundled.path, bundled.size) == (layout.bundle_path(made.folder), bundled.path.stat().st_size)
    assert manifest["format"] == 2
    assert manifest["members"] == {name: hashlib.sha256(data).hexdigest() for name, data in found.items()}
    assert {"session.json", "journal.jsonl", "summary.json", "report.md", "report.html"} < set(found)
    for name in ("inputs/script/repro.py", "inputs/attached/grid.npy", "trials/0004/collected/watcher.log"):
        assert found[name] == (made.folder / name).read_bytes()
    assert not [name for name in found if name.startswith("private")]
    assert manifest["unchecked"] == ["inputs/attached/grid.npy"]


def test_folder_bundle_and_stored_summary_agree(tmp_path):
    folder = eth_against_worker(tmp_path).end()
    path = write_bundle(folder).path

    stored = json.loads(members(path)["summary.json"])
    for summary in (summary_json(report_data(folder).summary), summary_json(report_data(path).summary)):
        for key in ("conclusion", "arms", "trials", "places", "environment", "inputs", "state"):
            assert summary[key] == stored[key]
    assert stored["conclusion"]["kind"] == "differ"


def test_the_session_folder_keeps_the_originals(tmp_path):
    made = MadeSession(tmp_path, environment={"HF_TOKEN": TOKEN})
    made.trial(files={"stdout": f"using {TOKEN}\n"})
    folder = made.end()
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    assert members(write_bundle(folder).path)["trials/0001/stdout"] == b"using REDACTED_1\n"
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_an_unredacted_bundle_has_another_name_and_is_private(tmp_path):
    made = MadeSession(tmp_path, environment={"HF_TOKEN": TOKEN})
    made.trial(files={"stdout": TOKEN})
    path = write_bundle(made.end(), privacy=Privacy(redact=False)).path

    assert path.name.endswith(".unredacted.zip")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert members(path)["trials/0001/stdout"] == TOKEN.encode()
    assert b"Nothing was redacted" in members(path)["report.md"]


def test_a_failed_environment_probe_leaves_partial_facts_with_the_gaps_marked(tmp_path):
    gap = "packages: the interpreter exited with 1 (No module named importlib.metadata)"
    facts = replace(FACTS, packages={}, interpreter={"path": "/opt/python", "version": None}, gaps=(gap,))
    made = MadeSession(tmp_path, facts)
    made.trial()

    report = members(write_bundle(made.end()).path)["report.md"].decode()
    assert f"Could not be read: {gap}" in report
    assert "| interpreter version | unknown |" in report
    assert "| device 0 firmware | 18.5.0 |" in report


@pytest.mark.parametrize(
    "data",
    [
        bytes((1 << 20) - 9) + TOKEN.encode(),
        f"key {TOKEN}".encode("utf-16"),
        gzip.compress(TOKEN.encode() * 9),
    ],
    ids=["across two blocks", "utf-16", "gzip"],
)
def test_a_binary_file_with_a_secret_is_left_out_and_named(tmp_path, data):
    made = MadeSession(tmp_path, environment={"HF_TOKEN": TOKEN})
    made.trial(files={"state.bin": data})
    bundled = write_bundle(made.end())

    assert "trials/0001/state.bin" not in members(bundled.path)
    assert "state.bin" in bundled.manifest.trimmed[0] and "secret" in bundled.manifest.trimmed[0]


def test_links_and_pipes_are_named_and_never_followed(tmp_path):
    made = MadeSession(tmp_path / "sessions")
    made.trial()
    (tmp_path / "diary").write_text("not for the tracker")
    (made.folder / "trials/0001/link").symlink_to(tmp_path / "diary")
    (made.folder / "trials/0001/loop").symlink_to(tmp_path)
    os.mkfifo(made.folder / "trials/0001/pipe")
    bundled = write_bundle(made.end())

    assert not [data for data in members(bundled.path).values() if b"not for the tracker" in data]
    assert [each.member.rpartition("/")[2] for each in bundled.manifest.omitted] == ["link", "loop", "pipe"]


def test_awkward_file_names_give_a_bundle_that_opens(tmp_path):
    made = MadeSession(tmp_path)
    names = ["figures.json", "a\\b", "line\nbreak", "Out", "out", os.fsdecode(b"latin-\xe9"), "é" * 127]
    made.trial(beats=iterations(7), files=dict.fromkeys(names, "theirs"))
    path = write_bundle(made.end()).path

    assert list(members(path).values()).count(b"theirs") == len(names)
    assert report_data(path).session.trials[0].stored_stats.iterations == 7


def test_half_a_record_after_a_reboot_is_bundled_as_interrupted(tmp_path):
    made = MadeSession(tmp_path)
    made.trial(ETH, "hang")
    made.trial(ETH, None)
    with (made.folder / layout.JOURNAL).open("ab") as journal:
        journal.write(b'{"ev": "hook-ran", "t": 17\n{"ev": "tri')

    opened = report_data(write_bundle(made.folder).path)
    assert opened.session.state == "interrupted"
    assert [trial.verdict for trial in opened.session.trials] == ["hang", "interrupted"]
    assert any("1 damaged record" in note for note in opened.summary.notes)


def test_a_write_that_fails_leaves_the_earlier_bundle_whole(tmp_path):
    made = MadeSession(tmp_path)
    made.trial()
    path = write_bundle(made.folder).path
    earlier = path.read_bytes()
    made.trial(files={"noise.bin": b"\0" + random.Random(0).randbytes(400_000)})
    limited = (
        "import pathlib, resource, sys; from triage.report.bundle import write_bundle;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000));"
        "write_bundle(pathlib.Path(sys.argv[1]))"
    )
    child = subprocess.run([sys.executable, "-c", limited, made.folder], capture_output=True, text=True)

    assert "UserError: Cannot write" in child.stderr and "File too large" in child.stderr
    assert path.read_bytes() == earlier
    assert set(tmp_path.iterdir()) == {made.folder, path}


def test_several_writers_at_once_leave_one_sound_bundle(tmp_path):
    folder = eth_against_worker(tmp_path).end()
    with ThreadPoolExecutor(3) as pool:
        (path,) = {bundled.path for bundled in pool.map(write_bundle, [folder] * 3)}

    assert len(report_data(path).session.trials) == 20
    assert set(tmp_path.iterdir()) == {folder, path}


def test_the_output_may_be_a_folder_but_not_the_session_or_a_pipe(tmp_path):
    made = MadeSession(tmp_path / "sessions")
    os.mkfifo(tmp_path / "pipe")

    assert write_bundle(made.end(), tmp_path).path == tmp_path / f"{made.folder.name}.zip"
    for output in (made.folder / "journal.jsonl", made.folder, tmp_path / "pipe"):
        with pytest.raises(UserError, match="cannot take the bundle"):
            write_bundle(made.folder, output)
    with pytest.raises(UserError, match=r"Cannot write .*No such file"):
        write_bundle(made.folder, tmp_path / "nowhere" / "out.zip")
