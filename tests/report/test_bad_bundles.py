import hashlib
import json
import random
import tempfile
import zipfile

import pytest
from report.made_sessions import MadeSession, members, report_data

from triage.report.bundle import write_bundle
from triage.report.markdown import markdown
from triage.report.page.layout import page
from triage.report.templates import full_report
from triage.session import unzip
from triage.text.errors import UserError


@pytest.fixture
def bundle(tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    made = MadeSession(tmp_path / "sessions")
    made.trial(verdict="hang", files={"stdout": "hello\n"})
    yield write_bundle(made.end()).path
    assert not list((tmp_path / "temp").iterdir())


def rezipped(bundle, changes, method=zipfile.ZIP_DEFLATED, rehash=False):
    """A change to None removes the member."""
    files = {name: data for name, data in {**members(bundle), **changes}.items() if data is not None}
    if rehash:
        manifest = json.loads(files.pop("manifest.json"))
        manifest["members"] = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
        files["manifest.json"] = json.dumps(manifest).encode()
    path = bundle.with_name("changed.zip")
    with zipfile.ZipFile(path, "w", method) as file:
        for name, data in files.items():
            file.writestr(f"top/{name}", data)
    return path


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"trials/0001/stdout": b"hullo\n"}, "'trials/0001/stdout' does not match its SHA-256"),
        ({"trials/0001/stdout": None}, "'trials/0001/stdout' was removed"),
        ({"extra.py": b""}, "'extra.py' was added"),
        ({"manifest.json": None}, "it has no manifest.json"),
        ({"manifest.json": b"[" * 100_000}, "manifest.json is damaged"),
        ({"manifest.json": b'{"format": "1", "members": {}}'}, "manifest.json is damaged"),
        ({"manifest.json": b'{"format": 3}'}, r"has format 3, newer than this triage reads \(2\). Upgrade"),
    ],
)
def test_an_altered_bundle_is_refused(bundle, changes, cause):
    with pytest.raises(UserError, match=cause):
        report_data(rezipped(bundle, changes))


@pytest.mark.parametrize("name", ["../../escaped", "a/../../../escaped", "..\\escaped", "{root}/escaped"])
def test_a_member_that_leaves_the_folder_is_refused(bundle, tmp_path, name):
    with pytest.raises(UserError, match="leaves the folder"):
        report_data(rezipped(bundle, {name.format(root=tmp_path): b"x"}, rehash=True))
    assert not list(tmp_path.rglob("escaped"))


@pytest.mark.parametrize("name", ["trials/0001/stdout/below", "trials", "n" * 300])
def test_names_that_cannot_be_files_are_refused(bundle, name):
    with pytest.raises(UserError, match="list of members is damaged"):
        report_data(rezipped(bundle, {name: b"x"}, rehash=True))


def test_a_size_past_the_limit_is_refused_before_anything_is_unpacked(bundle):
    data = bytearray(bundle.read_bytes())
    size_field = data.index(b"PK\x01\x02") + 24
    data[size_field : size_field + 4] = (unzip.MOST_BYTES + 1).to_bytes(4, "little")
    bundle.write_bytes(data)

    with pytest.raises(UserError, match="passes the limit of 2 GiB"):
        report_data(bundle)


def test_a_method_that_unpacks_without_bound_is_refused(bundle):
    with pytest.raises(UserError, match="packed in a way that triage never uses"):
        report_data(rezipped(bundle, {}, zipfile.ZIP_BZIP2))


def test_a_bundle_cut_anywhere_is_refused(bundle):
    whole = bundle.read_bytes()
    for length in (0, 3, *random.Random(0).sample(range(len(whole)), 40), len(whole) - 1):
        bundle.write_bytes(whole[:length])
        with pytest.raises(UserError, match="cut short"):
            report_data(bundle)


def test_a_flipped_byte_is_refused_or_changes_nothing(bundle):
    whole, rng, refused = bundle.read_bytes(), random.Random(1), 0
    expected = markdown(full_report(report_data(bundle)))
    directory = whole.index(b"PK\x01\x02")
    for position in (*rng.sample(range(directory), 40), *rng.sample(range(directory, len(whole)), 120)):
        bundle.write_bytes(
            whole[:position] + bytes([whole[position] ^ 1 << rng.randrange(8)]) + whole[position + 1 :]
        )
        try:
            assert markdown(full_report(report_data(bundle))) == expected
        except UserError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > 60


def test_stored_data_of_any_shape_is_refused_or_reported(bundle):
    rng, reported = random.Random(2), 0
    strangers = [None, -1, 0, 10**30, 1e300, -1e300, "", "x", [], {}, [[]], True]
    for _ in range(80):
        name = rng.choice(["session.json", "journal.jsonl", "trials/0001/figures.json"])
        text = members(bundle)[name]
        records = [json.loads(line) for line in (text.splitlines() if name.endswith("l") else [text])]
        holder, key = rng.choice(list(_slots(records)))
        holder[key] = rng.choice(strangers)
        changed = rezipped(
            bundle, {name: "".join(json.dumps(each) + "\n" for each in records).encode()}, rehash=True
        )
        try:
            opened = report_data(changed)
        except UserError:
            continue
        assert "triage report" in markdown(full_report(opened)) and "</html>" in page(opened)
        reported += 1
    assert reported > 40


def _slots(data):
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from _slots(data[key])


@pytest.mark.parametrize(
    ("name", "filler", "size", "limit"),
    [
        ("session.json", b" ", 5 << 20, "4 MiB"),
        ("trials/0001/figures.json", b" ", 17 << 20, "16 MiB"),
        ("manifest.json", b" ", 33 << 20, "32 MiB"),
        ("journal.jsonl", b" ", 9 << 20, "1,000,000 records of up to 8 MiB"),
        ("journal.jsonl", b"\n", 2 << 20, "1,000,000 records"),
    ],
)
def test_a_small_file_that_unpacks_past_its_limit_is_refused(bundle, name, filler, size, limit):
    changes = {name: members(bundle)[name] + filler * size}
    with pytest.raises(UserError, match=f"'{name}' unpacks past its limit of {limit}"):
        report_data(rezipped(bundle, changes, rehash=name != "manifest.json"))


def test_a_limit_is_not_escaped_by_another_spelling_of_the_name(bundle):
    changes = {"session.json": None, "./session.json": members(bundle)["session.json"] + b" " * (5 << 20)}
    with pytest.raises(UserError, match="list of members is damaged"):
        report_data(rezipped(bundle, changes, rehash=True))
