"""What `triage attach` costs the job, and how it does on many processes and on very many ranks.

    python benchmarks/attaching.py

The 4,096 ranks are simulated. The exit status is 1 when a target is missed.
"""

import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from recording import verdict

from triage import api
from triage.analysis.stacks.collectives import Collective, RankCalls, collective_finding
from triage.analysis.stacks.culprit import find_culprit, most_telling_first
from triage.logs.open_any import read_summary
from triage.model.journal import EvidenceTaken
from triage.model.stacks import Frame
from triage.report.bundle import write_bundle
from triage.session.journal_file import JournalReader, JournalWriter

PROCESSES, RANKS = 64, 4096
RANK = """import os, sys, time
def load(): time.sleep(600)
def barrier(): time.sleep(600)
for step in range(20 * (os.environ["RANK"] == "0")): print(f"step {step} 10 ms", flush=True)
open(f"ready-{os.environ['RANK']}", "w").close()
load() if os.environ["RANK"] == "37" else barrier()
"""
HEALTHY = """import json, time
for step in range(10**9):
    began = time.perf_counter()
    sum(range(100_000))
    ms = 1000 * (time.perf_counter() - began)
    print(json.dumps({"iter": step, "ms": ms, "t": time.time()}), flush=True)
"""


def many_processes(folder: Path) -> tuple[bool, Path]:
    (folder / "rank.py").write_text(RANK)
    line = f"for r in $(seq 0 {PROCESSES - 1}); do RANK=$r {sys.executable} rank.py & done; read _; kill 0"
    with (folder / "log").open("w") as log:
        job = subprocess.Popen(
            line, shell=True, cwd=folder, stdin=subprocess.PIPE, stdout=log, start_new_session=True
        )
    with job:
        while len(list(folder.glob("ready-*"))) < PROCESSES:
            time.sleep(0.1)
        began = time.monotonic()
        result = api.attach(job.pid, sessions=folder / "sessions")
        seconds = time.monotonic() - began
    print(result.conclusion.text)
    is_right = "rank 37 is in `load`" in result.conclusion.text
    return verdict(f"{PROCESSES} real processes: {seconds:.1f} s", is_right and seconds < 10), Path(
        result.path
    )


def many_ranks(session: Path) -> bool:
    """Puts copies of one real rank, with 30 more frames each, in the place of that session's look."""
    records = list(JournalReader(session / "journal.jsonl").read_all())
    taken = next(record for record in records if isinstance(record, EvidenceTaken))
    odd, usual = taken.evidence.stacks[:2]
    outer = tuple(Frame(f"/lib/site-packages/torch/m{depth}.py", depth, "call") for depth in range(30))
    odd, usual = (
        replace(stack, threads=(replace(stack.threads[0], frames=stack.threads[0].frames + outer),))
        for stack in (odd, usual)
    )
    state = taken.evidence.processes[0]
    calls = tuple(
        Collective(number, "all_reduce", "Float[8]", number < 48, ("train.py:9",)) for number in range(1, 49)
    )
    began = time.monotonic()
    evidence = replace(
        taken.evidence,
        stacks=tuple(
            replace(odd if rank == 37 else usual, pid=rank + 9, rank=str(rank), host=f"node{rank // 8}")
            for rank in range(RANKS)
        ),
        processes=tuple(replace(state, pid=rank + 9, parent=1, rank=str(rank)) for rank in range(RANKS)),
    )
    found = collective_finding(
        [RankCalls(str(rank), {"0": calls[: 47 if rank == 37 else 48]}) for rank in range(RANKS)]
    )
    evidence = most_telling_first(replace(evidence, culprit=find_culprit(evidence)))
    (session / "journal.jsonl").unlink()
    journal = JournalWriter(session / "journal.jsonl")
    for record in records:
        journal.append(replace(record, evidence=evidence) if record is taken else record)
    journal.close()
    culprit = read_summary(session).failures[0].stuck_process
    seconds = time.monotonic() - began
    write_bundle(session)
    opened = read_summary(session.with_name(f"{session.name}.zip")).failures[0].evidence
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    is_right = found.rank == culprit.rank == "37" and len(opened.stacks) == RANKS
    text = (
        f"{RANKS:,} simulated ranks: the answer in {seconds:.1f} s, with a bundle that opens in "
        f"{time.monotonic() - began:.1f} s, {megabytes:.0f} MB"
    )
    return verdict(text, is_right and seconds < 10 and megabytes < 1000)


def cost_to_the_job(folder: Path) -> bool:
    """Holds the iterations during five attaches against those of the equally long times between them."""
    spans = []
    with (
        (folder / "healthy").open("w") as log,
        subprocess.Popen([sys.executable, "-c", HEALTHY], stdout=log) as job,
    ):
        for _ in range(5):
            time.sleep(spans[-1][1] - spans[-1][0] if spans else 1)
            began = time.time()
            status = api.attach(job.pid, sessions=folder / "sessions").exit_status
            spans.append((began, time.time(), status))
        job.kill()
    times: tuple[list[float], list[float]] = [], []
    for row in map(json.loads, (folder / "healthy").read_text().splitlines()[:-1]):
        times[any(began < row["t"] < ended for began, ended, _ in spans)].append(row["ms"])
    ratio = statistics.median(times[1]) / statistics.median(times[0])
    return verdict(
        f"a healthy job's iteration, attached over bare: {ratio:.3f}",
        ratio < 1.02 and not any(span[2] for span in spans),
    )


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        is_met, session = many_processes(Path(name))
        return 0 if all([is_met, many_ranks(session), cost_to_the_job(Path(name))]) else 1


if __name__ == "__main__":
    sys.exit(main())
