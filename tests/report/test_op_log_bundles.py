import json
import random
import zipfile
from dataclasses import replace

from made_op_logs import MadeLog, compared, stopped_in
from report.commands import triage
from report.made_sessions import ETH, START, STUCK, MadeSession, members, report_data

from triage.model import journal
from triage.model.ops import Op, OpComparison, OpDifference, OpPair, OpsInFlight
from triage.model.plan import Arm
from triage.model.search import Belief, Factor, Search, SearchState
from triage.ops.checks.in_flight.find import ops_in_flight
from triage.ops.log.reader import read_logs
from triage.ops.trial_bits import trial_ops
from triage.report.bundle import write_bundle
from triage.report.report_data import Privacy

OPS = 6000


def logged_trial(made, verdict="pass", differs_at=OPS, seed=0):
    number = made.trial(ETH, verdict)
    log, rng = MadeLog(made.folder / f"trials/{number:04d}/ops", STUCK.file, hashes=True), random.Random(0)
    for position in range(OPS):
        log.op(
            "mm" if position == 100 else "add", 7, bits=rng.getrandbits(63) + seed * (position >= differs_at)
        )
    if verdict == "hang":
        log.enter("sum", 9)
    made.record(journal.OpsRead(START, number, trial_ops([log.read()])))


def unpacked(path, into):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(into)
    return next(into.iterdir())


def test_a_tight_bundle_keeps_the_pair_that_differs_and_the_end_of_a_hang(tmp_path):
    made = MadeSession(tmp_path, ops="hash")
    for verdict, seed in [("pass", 0), ("pass", 0), ("pass", 1), ("pass", 2), ("hang", 3)]:
        logged_trial(made, verdict, 100, seed)
    difference = OpDifference(Op("mm"), "equal-inputs")
    made.record(compared(OpComparison("trials", 1, 4, OPS, difference), START))
    (made.folder / "trials/0001/ops/probe").mkdir()
    (made.folder / "trials/0001/ops/probe/1.jsonl").write_text("{}")
    bundled = write_bundle(made.end(), most_bytes=200_000)
    assert not any("/probe/" in name for name in members(bundled.path))

    folder = unpacked(bundled.path, tmp_path / "unpacked")
    logs = {int(each.parent.name): read_logs(each)[0] for each in folder.glob("trials/*/ops")}
    assert bundled.size <= 200_000 and sorted(logs) == [1, 4, 5]
    assert 100 < logs[1].head < OPS and 100 < logs[4].head < OPS and not logs[1].stopped
    assert len(logs[5]) < OPS and ops_in_flight([logs[5]], "stall")[0].op.number == OPS + 1
    assert "the bundle leaves out trials/0003/ops/" in " ".join(bundled.manifest.trimmed)
    assert bundled.manifest.unchecked == ()


def test_trimmed_and_redacted_logs_still_show_the_first_difference(tmp_path):
    bundles = []
    for seed, most_bytes in enumerate([90_000, 1_000_000]):
        made = MadeSession(tmp_path / str(seed), ops="hash")
        logged_trial(made, differs_at=100, seed=seed)
        privacy = Privacy(patterns=("site", "line"))
        bundles.append(write_bundle(made.end(), privacy=privacy, most_bytes=most_bytes))
    assert [bool(each.manifest.omitted) for each in bundles] == [True, False]
    assert not any(b"marguerite" in data for each in bundles for data in members(each.path).values())
    found = json.loads(triage("compare", "--json", *(each.path for each in bundles), cwd=tmp_path).stdout)
    assert (found["first_difference"]["op"], found["first_difference"]["line"]) == ("mm", 7)


def test_findings_about_ops_and_searches_are_redacted_and_keep_their_kinds(tmp_path):
    token = "Zq81mVx04KdhT7wp"
    search = Search("shrink", factors=(Factor("API_TOKEN", ("", token), True),))
    typed = {
        "vary-env": {"API_TOKEN": ["", token]},
        "before": "ls /home/marguerite",
        "redact": ["marguerite"],
    }
    made = MadeSession(tmp_path, search=search, settings=typed)
    op = Op("mm", STUCK.file, 7, text=f"called at {STUCK.file}")
    difference = OpDifference(op, "equal-inputs", rows=(OpPair(op, None, "first"),))
    state = SearchState("found", STUCK.file, beliefs=(Belief("API_TOKEN", (0, 1), "", token, token, 1),))
    command = ("login", "--password", "marguerite2")
    made.record(
        stopped_in(OpsInFlight(op, (op,)), made.trial(), START, nan=op),
        compared(OpComparison("trials", 1, 1, difference=difference), START),
        journal.ArmAdded(START, Arm("data", {"data": "/home/marguerite/data"}, command=command)),
        journal.SearchUpdated(START, replace(state, command=f"python {STUCK.file}")),
    )
    path = write_bundle(
        made.end(), privacy=Privacy(patterns=("inputs|flight|trials|found|shrink|first|vary",))
    ).path
    assert not any(
        word in data for data in members(path).values() for word in (b"marguerite", token.encode())
    )
    session = report_data(path).summary.session
    assert (session.plan.search.kind, list(session.plan.settings)) == ("shrink", ["vary-env", "before"])
    assert [finding.kind for finding in session.trials[0].findings] == [
        "op-in-flight",
        "first-nan",
        "equal-inputs",
    ]
    assert session.search.status == "found"
    assert (session.trials[0].findings[0].call.line, session.plan.arms[-1].name) == (7, "data")
