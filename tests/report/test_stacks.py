"""Stacks, native frames and kernels in the reports, from hand-built evidence."""

from dataclasses import replace

from made_evidence import FUTEX, LOADING, REDUCE, examined, locked, own, process, ranks
from report.made_sessions import START, MadeSession, report_data

from triage.model import journal
from triage.model.evidence import Kernel
from triage.model.stacks import ThreadStack
from triage.report.markdown import markdown
from triage.report.page.layout import page
from triage.report.summary_json import summary_json
from triage.report.templates import full_report


def hung(folder, *taken):
    made = MadeSession(folder)
    number = made.trial(verdict=None)
    made.record(
        journal.StallFlagged(START + 15, number, "loop", START + 11, 19),
        *(journal.EvidenceTaken(START + 15, number, evidence) for evidence in taken),
        journal.TrialEnded(START + 18, number, "hang", "loop", "no progress"),
    )
    return report_data(made.end())


def stacks_of(report):
    """The short form, and then the folded whole."""
    text = markdown(full_report(report))
    whole = text.partition("All stacks and processes")[2].partition("</details>")[0]
    return text.partition("## Where it is stuck")[2].partition("\n## ")[0] + whole


def test_what_was_added_after_the_verdict_is_shown_and_in_the_json(tmp_path):
    first = examined(*ranks(REDUCE, LOADING, REDUCE))
    threads = [ThreadStack((), native_frames=locked("backward", 17)), ThreadStack((), native_frames=(FUTEX,))]
    native, _ = process(101, LOADING, "1", native=locked("forward", 9), threads=threads)
    kernel = Kernel("spin<float>", "/job/slow.cu", 3, {"grid": "(2,1,1)"})
    report = hung(tmp_path, first, replace(first, stacks=(native, *first.stacks[1:]), kernels=(kernel,)))
    text = stacks_of(report)
    order = ["slow.cu:3", "Rank 1, pid 101, the culprit", "time.sleep(9)", "forward (locks.c:9)"]
    order += ["backward (locks.c:17)", "1 idle thread", "Ranks 0 and 2, innermost"]
    assert sorted(order, key=text.index) == order
    assert text.count("in all_reduce") == 1
    assert "spin&lt;float&gt; at slow.cu:3" in page(report)
    assert "rank 1 is stuck at locks.c:9 in `forward` and locks.c:17" in report.summary.conclusion.headline
    (trial,) = summary_json(report.summary)["trials"]
    (stall,) = trial["stalls"]
    assert stall["kernels"] == [{"name": "spin<float>", "file": "/job/slow.cu", "line": 3, "grid": "(2,1,1)"}]
    assert stall["stacks"][0]["threads"][0]["native_frames"][1]["line"] == 9
    assert (trial["culprit"]["rank"], trial["culprit"]["frame"]["function"]) == ("1", "load")


def test_a_cpp_program_has_a_place_once_its_native_stack_is_taken(tmp_path):
    stack, state = process(2, (), native=locked("run", 9))
    text = stacks_of(hung(tmp_path, examined((None, state)), examined((stack, state))))
    assert "stopped at locks.c:9 in `run`" in text
    assert "  run (locks.c:9)" in text


def test_64_ranks_in_64_deep_stacks_fit_in_100_lines(tmp_path):
    places = [[own(f"step{rank}", "work()", line) for line in range(1, 40)] for rank in range(64)]
    text = stacks_of(hung(tmp_path, examined(*ranks(*places))))
    assert len(text.splitlines()) <= 100
    assert "more processes" in text


def test_the_on_stall_hooks_output_is_in_the_report_without_secrets(tmp_path):
    made = MadeSession(tmp_path)
    number = made.trial(
        verdict="hang", files={"on-stall.log": "core 3 waits\nAPI_TOKEN=hunter2secret\ndone\n"}
    )
    made.record(journal.HookRan(START, number, "on-stall", "look", 1, 0, "trials/0001/on-stall.log", "done"))
    report = report_data(made.end())
    for text in (markdown(full_report(report)), page(report)):
        assert "core 3 waits" in text
        assert "hunter2secret" not in text
