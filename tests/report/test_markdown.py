import re
import shlex
from contextlib import closing

import pytest
from report.made_sessions import (
    ETH,
    START,
    WORKER,
    MadeSession,
    eth_against_worker,
    iterations,
    report_data,
    with_every_picture,
)

from triage.model import journal
from triage.model.plan import Arm
from triage.model.requests import Request
from triage.model.stacks import Frame
from triage.report.markdown import markdown
from triage.report.save import save_report
from triage.report.templates import TEMPLATES, full_report
from triage.session.reader import SessionReader


def report_of(folder, template=None) -> str:
    return markdown(TEMPLATES.get(template, full_report)(report_data(folder)))


WITHOUT_TRIAGE = "How to reproduce it without triage"


def sections(report: str) -> dict[str, str]:
    _, *parts = re.split(r"(?m)^## (.*)\n", report)
    return {title: text.strip() for title, text in zip(parts[::2], parts[1::2], strict=True)}


def folds(report: str) -> dict[str, str]:
    return dict(re.findall(r"(?s)<details><summary>(.*?)</summary>(.*?)</details>", report))


def test_the_report_leads_with_conclusion_rates_place_and_steps(tmp_path):
    folder = eth_against_worker(tmp_path, reset="tt-smi -r 0").end()
    report = report_of(folder)
    found = sections(report)

    assert report.split("\n\n")[1] == f"**{report_data(folder).summary.conclusion.text}**"
    assert list(found)[:3] == ["Failure rates", "Where it is stuck", "How to reproduce"]
    assert "| dispatch=eth | 7 of 10 | 35–93% | ✓✗✗✗✓✗✗✗✓✗ | 7 hang in loop |" in found["Failure rates"]
    assert "7 of 7 hangs" in found["Where it is stuck"]
    assert "line 97 in main\n    ttnn.synchronize_device(dev)" in found["Where it is stuck"]
    for command in (
        f"triage rerun {folder.name}.zip",
        "triage run --vary dispatch=eth,worker --trials 10 --reset 'tt-smi -r 0' ",
    ):
        assert f"\n{command}" in found["How to reproduce"]
    assert "\npython3 inputs/script/repro.py --dispatch worker" in folds(report)[WITHOUT_TRIAGE]
    assert "simulated" not in report.lower()
    first_minute = report.partition("<details>")[0]
    assert first_minute.count("\n") < 60 and "numpy==" not in first_minute and "WATCHER" not in first_minute


def test_the_steps_without_triage_set_and_remove_variables(tmp_path):
    arms = (
        Arm("without", env={"CUBLAS": None}),
        Arm("with", env={"CUBLAS": "a b"}),
        Arm("too", env={"CUBLAS": "a b"}),
    )
    made = MadeSession(tmp_path, arms=arms, command=("./probe", "--in=data/x.npy"), script=None)
    made.input("data/x.npy", b"\0", "attachment")
    report = report_of(made.end())
    steps = folds(report)[WITHOUT_TRIAGE]

    commands = [shlex.split(line) for line in steps.splitlines() if line.startswith("env ")]
    assert commands[0] == ["env", "-u", "CUBLAS", "./probe", "--in=inputs/attached/x.npy"]
    assert commands[1][:2] == ["env", "CUBLAS=a b"]
    assert "triage run " not in report


@pytest.mark.parametrize("template", [None, *TEMPLATES])
def test_results_and_their_pictures_are_shown_and_marked_simulated(tmp_path, template):
    report = report_of(with_every_picture(tmp_path), template)

    assert "**Simulated: " in report and "This session is simulated" in report
    assert "### divergence: dispatch=worker, trial 2" in report
    assert re.search(r"\| 256 \| eth \| 64 \| █+ \| 655 of 1024", report)
    assert "| sinusoid | same bits | same bits |\n| ≠ mlp | first drift | same bits |\n" in report
    assert "| ≠ projection | drifts | first drift |" in report
    assert "| dispatch=eth | large | B | 0badc0de5eed1234 | 1 | 1 | trial 1, iteration 600 |" in report


def test_latency_is_told_per_case_with_the_mapping(tmp_path):
    made = MadeSession(tmp_path)
    beats = [
        {"step": i, "dt": dt, "case": case}
        for case, dt in (("big", 0.5), ("small", 0.002))
        for i in range(20)
    ]
    made.trial(beats=beats)
    found = folds(report_of(made.end()))

    assert "| dispatch=eth | big | 1 | 500 | 500 |" in found["Latency of each arm"]
    assert "| dispatch=eth | small | 1 | 2 | 2 |" in found["Latency of each arm"]
    assert "i from step, ms from dt (s)" in found["About this report"]


def test_rates_per_factor_and_the_users_changes_and_notes_are_told(tmp_path):
    arms = tuple(Arm(f"a={a},b={b}", {"a": a, "b": b}) for a in "xy" for b in "pq")
    made = MadeSession(tmp_path, arms=arms)
    for arm in arms:
        made.trial(arm.name, "crash" if arm.values["b"] == "q" else "pass")
    for request in (Request("set-stall", number=5), Request("note", trial=2, text="the fan was loud")):
        made.record(journal.Requested(START, request))
    report = report_of(made.end())
    found, rates = sections(report), folds(report)["Failure rates by factor"]

    assert "| a | x | 1 of 2 |" in rates and "| b | q | 2 of 2 |" in rates
    assert "set the stall allowance to 5 s" in found["Notes"]
    assert found["Notes"].count("the fan was loud") == 1 and "on trial 2" in found["Notes"]


def test_a_huge_session_fits_an_issue_body_and_keeps_its_failures(tmp_path):
    made = MadeSession(tmp_path)
    wide = {f"column {at}": "é" * 150 for at in range(20)}
    rows = [{"ev": "result", "table": f"t{at % 12}", "ok": True, **wide} for at in range(120)]
    for _ in range(300):
        made.trial(WORKER, beats=iterations(3))
    made.trial(WORKER, beats=rows)
    made.trial(
        ETH,
        "hang",
        rows,
        {"stderr": ("長" * 300 + "\n") * 99},
        "the telling reason",
        Frame("a.py", 1, "f" * 9000),
    )
    folder = made.end()

    for template in (*TEMPLATES, None):
        report = report_of(folder, template)
        assert len(report.encode()) < 65_536
        assert "Shortened to fit" in report and report.count("```") % 2 == 0
    assert "| 302 | eth | hang |" in report and "About this report" in folds(report)


def test_the_templates_have_their_trackers_fields(tmp_path):
    folder = eth_against_worker(tmp_path).end()
    tt_metal, pytorch = sections(report_of(folder, "tt-metal")), sections(report_of(folder, "pytorch"))

    assert "; ".join(tt_metal) == (
        "Title; Component / Area; Issue Type; Observed; Expected; Steps (exact commands); Input data; "
        "Frequency; Software Versions; Hardware Details; Logs & Diagnostics"
    )
    assert "7 of 10" in tt_metal["Frequency"] and "before the first failure: 3" in tt_metal["Frequency"]
    assert "TT_METAL_WATCHER=5" in tt_metal["Steps (exact commands)"]
    assert "ttnn==0.81.1" in tt_metal["Software Versions"] and "n300" in tt_metal["Hardware Details"]
    assert list(pytorch) == ["Describe the bug", "Versions"]
    assert "```python\nimport ttnn\n```" in pytorch["Describe the bug"]
    assert "last words" in pytorch["Describe the bug"] and "numpy==1.26.4" in pytorch["Versions"]


@pytest.mark.parametrize(
    ("verdicts", "reason", "issue_type"),
    [
        (["hang", "hang"], "", "Deterministic Hang"),
        (["hang", "pass"], "", "Non-Deterministic Hang"),
        (["hang"], "", "Other: a hang, in too few trials to tell whether it is deterministic"),
        (["mismatch"], "", "Bad Outputs"),
        (["crash"], "SIGSEGV", "Runtime Crash"),
        (["error"], "Out of Memory: Not enough space to allocate", "Out of Memory"),
        (["pass"], "", "Other"),
    ],
)
def test_the_issue_type_claims_no_more_than_the_trials_show(tmp_path, verdicts, reason, issue_type):
    made = MadeSession(tmp_path)
    for verdict in verdicts:
        made.trial(ETH, verdict, reason=reason)

    assert sections(report_of(made.end(), "tt-metal"))["Issue Type"] == issue_type


def test_the_report_is_saved_for_a_terminal_that_ignores_the_clipboard(tmp_path):
    folder = eth_against_worker(tmp_path).end()
    with closing(SessionReader(folder)) as reader:
        saved = save_report(reader)

    assert saved.path == tmp_path / f"{folder.name}.report.md"
    assert saved.path.read_text(encoding="utf-8") == saved.text == report_of(folder)
    assert "marguerite" not in saved.text


def test_the_report_is_saved_elsewhere_when_its_place_is_taken(tmp_path, monkeypatch):
    folder = eth_against_worker(tmp_path / "sessions").end()
    folder.with_name(f"{folder.name}.report.md").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with closing(SessionReader(folder)) as reader:
        saved = save_report(reader)

    assert saved.path.parent.parent == tmp_path
    assert saved.path.read_text(encoding="utf-8") == saved.text


@pytest.mark.parametrize("template", [None, *TEMPLATES])
def test_of_64_arms_those_that_failed_lead_and_the_command_is_in_the_first_60_lines(tmp_path, template):
    arms = tuple(Arm(f"dispatch={number}", {"dispatch": str(number)}) for number in range(64))
    made = MadeSession(tmp_path, arms=arms)
    for arm in arms:
        made.trial(arm.name, "hang" if arm.name == "dispatch=41" else "pass", [])
    report = report_of(made.end(), template)
    unfolded = re.sub(r"(?s)<details>.*?</details>", "", report)

    assert re.findall(r"(?m)^\| dispatch=(\d+)", unfolded) == ["41", "0", "1", "2", "3", "4"]
    assert "\ntriage rerun " in "\n".join(report.splitlines()[:60])
    assert "Of the other 58, none failed." in unfolded and "numpy==" not in unfolded


@pytest.mark.parametrize("after_signal", [{"stderr": 3}, {}])
def test_the_output_has_no_redraws_and_ends_before_our_signal(tmp_path, after_signal):
    bar = "\r {0}%|##   | {0}/100 [00:01<00:02,  9.9it/s]"
    drawn = "".join(map(bar.format, range(40))) + "a warning\n" + "".join(map(bar.format, range(40, 58)))
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1\nKeyboardInterrupt\n'
    made = MadeSession(tmp_path)
    number = made.trial(verdict=None, files={"stderr": f"{drawn}\n{traceback}"})
    made.record(
        journal.ChildStarted(START, number, 7),
        journal.TrialEnded(START, number, "hang", "loop", "", lines_after_signal=after_signal),
    )
    assert report_data(made.end()).tails[number]["stderr"] == f"a warning\n{bar.format(57)[1:]}"


def test_a_note_that_names_its_trial_names_it_once(tmp_path):
    made = MadeSession(tmp_path)
    for _ in range(2):
        made.trial(files={"stdout": "step 1 loss=nan\n"}, beats=[])

    report = report_of(made.end())
    assert report.count("printed a nan") == 2 and "- Trial 1 printed" in report
    assert "- Trial 2: It printed" in report
    assert r"`--fail-on '(?i)\b(nan|inf)\b'`" in report
