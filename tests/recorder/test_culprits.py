"""Real jobs of several processes, whose hang is one process's doing."""

import socket
import sys

from workbench import FIXTURES

JOB = str(FIXTURES / "stuck_job.py")


def stacks_in_report(bench, summary):
    report = bench.triage("report", summary["session"]).stdout
    return report.partition("## Where it is stuck")[2].partition("\n## ")[0]


def test_a_gloo_rank_that_ran_ahead_is_named_when_only_rank_0_prints(bench):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = ["--master-addr", "127.0.0.1", "--master-port", str(probe.getsockname()[1])]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "3", *address]
    options = ("--stall", "1", "--on-stall", "echo $TRIAGE_PIDS")
    trial = bench.trial(*options, command=[*torchrun, JOB, "ahead", "3", "1", "first"])
    culprit, pid = trial["culprit"], int((bench.folder / "culprit-0").read_text())
    assert (culprit["rank"], culprit["pid"], culprit["frame"]["function"]) == ("1", pid, "save_checkpoint")
    text = "rank 1 is in `save_checkpoint` (barrier); ranks 0 and 2 wait in `sync_metrics` (all_reduce)"
    assert culprit["text"] == text
    assert trial["reason"].startswith("rank 1 called the `barrier` of stuck_job.py:44 at step 3, where")
    assert "no progress" in trial["reason"] and trial["reason"].endswith(text)
    ranks = [str(stack["pid"]) for stack in trial["stalls"][-1]["stacks"] if stack["rank"]]
    assert trial["hooks"][-1]["last_line"].split() == ranks
    assert (len(ranks), ranks[0]) == (3, str(pid))


def test_the_rank_that_skipped_a_collective_is_named_though_all_stacks_are_alike(bench):
    body = """
        import torch, torch.distributed as dist
        rank = next((number for number in (1, 2) if not os.fork()), 0)
        dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=3)
        def reduce(group):
            dist.all_reduce(torch.ones(4), group=group)
        gradients, metrics = dist.new_group(), dist.new_group()
        for step in range(9):
            reduce(gradients)
            if (rank, step) != (1, 4):
                reduce(metrics)
            if rank == 0:
                send("iter", i=step)
    """
    summary = bench.run("--stall", "1", "--startup", "60", command=bench.script(body))
    line = (bench.folder / "repro.py").read_text().splitlines().index("        reduce(metrics)") + 1
    said = f"Rank 1 skipped the `all_reduce` of repro.py:{line} at step 4; ranks 0 and 2 wait in it."
    assert summary["conclusion"]["text"].startswith(said)
    assert summary["conclusion"]["text"].count("ranks 0 and 2") == 1
    assert summary["trials"][0]["culprit"]["rank"] == summary["findings"][0]["rank"] == "1"


def test_a_dataloader_worker_that_leaks_a_lock_leads_a_short_report(bench):
    summary = bench.run("--stall", "1", command=[sys.executable, JOB, "worker", "5", "1", "all"])
    assert summary["trials"][0]["culprit"]["pid"] == int((bench.folder / "culprit-0").read_text())
    stacks = stacks_in_report(bench, summary)
    assert stacks.count("with self.lock:") == stacks.count("Only waiting: DataLoader workers") == 1
    assert "idle thread" in stacks
    assert len(stacks.splitlines()) < 45


def test_a_process_that_waits_for_a_lock_which_another_has_leaked_is_not_blamed(bench):
    body = """
        import multiprocessing
        lock, queue = multiprocessing.Lock(), multiprocessing.Queue()
        def leak():
            lock.acquire()
            open("leaked", "w").close()
            queue.get()
        def wait():
            await_file("leaked")
            iterate(2)
            lock.acquire()
        children = [multiprocessing.get_context("fork").Process(target=each) for each in (leak, wait)]
        [child.start() for child in children]
        children[0].join()
    """
    trial = bench.trial(command=bench.script(body))
    assert trial["culprit"] is None
    assert "waits in `wait` (lock)" in trial["reason"]


def test_a_forked_rank_is_known_by_its_argument_and_past_100_threads(bench):
    body = """
        import multiprocessing, threading
        barrier = multiprocessing.Barrier(3)
        def work(rank):
            if rank == 2:
                for _ in range(110):
                    threading.Thread(target=lambda: threading.Event().wait(), daemon=True).start()
                iterate(2)
                block()
            barrier.wait()
        children = [multiprocessing.get_context("fork").Process(target=work, args=(n,)) for n in range(3)]
        [child.start() for child in children]
        children[0].join()
    """
    summary = bench.run(command=bench.script(body))
    assert (
        summary["trials"][0]["culprit"]["text"]
        == "rank 2 is in `block`; ranks 0 and 1 wait in `work` (barrier)"
    )
    assert "110 idle threads" in stacks_in_report(bench, summary)


def test_a_wait_for_the_device_says_so(bench):
    (bench.folder / "ttnn.py").write_text(
        "import time\ndef synchronize_device(device):\n    time.sleep(60)\n"
    )
    trial = bench.trial(command=bench.script("import ttnn\niterate(2)\nttnn.synchronize_device(0)"))
    assert "this line may only be waiting" in trial["reason"]
    assert (trial["culprit"], trial["stalls"][0]["kernels"]) == (None, [])
