"""The thread, task or process that went wrong first is named, and not the one that waits for it."""

import zipfile

import pytest

STALL = ("--stall", "0.4", "--grace", "0")


def test_a_stuck_thread_is_named_and_its_variables_stay_out_of_the_bundle(bench):
    command = bench.script("""
        import threading
        lock = threading.Lock()
        def monitor():
            while True: time.sleep(5)
        def load(shard, api_token):
            customer = "Acme-" + str(shard * 1111)
            lock.acquire(); lock.acquire()
        threading.Thread(target=monitor, daemon=True).start()
        iterate(2)
        worker = threading.Thread(target=load, args=(7, "t"), daemon=True)
        worker.start(); worker.join()
    """)
    done = bench.triage("run", *STALL, "--", *command)
    assert "in `load`; that is in a thread, and the main one waits at repro.py:" in done.stdout
    assert "    with shard=7, customer='Acme-7777'\n" in done.stdout
    with zipfile.ZipFile(next(bench.folder.glob("sessions/*.zip"))) as bundle:
        assert not any(b"Acme-7777" in bundle.read(name) for name in bundle.namelist())


def test_a_stuck_task_is_named_beside_the_one_that_died_unseen(bench):
    command = bench.script("""
        import asyncio
        async def serve(queue):
            (await queue.get()).set_result(1 / 0)
        async def idle():
            await asyncio.Queue().get()
        async def ask(queue):
            queue.put_nowait(answer := asyncio.get_running_loop().create_future())
            await answer
        async def main():
            queue = asyncio.Queue()
            tasks = [asyncio.create_task(each) for each in (idle(), serve(queue))]
            iterate(2)
            await asyncio.gather(ask(queue))
        asyncio.run(main())
    """)
    summary = bench.run(*STALL, command=command)
    assert summary["trials"][0]["failure"]["function"] == "ask"
    assert "died unseen at repro.py:" in summary["conclusion"]["text"]
    assert "ZeroDivisionError: division by zero" in summary["conclusion"]["text"]


def test_a_servers_handler_is_named_and_not_its_client(bench):
    command = bench.script("""
        import socket, socketserver, threading
        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                lock = threading.Lock(); lock.acquire(); lock.acquire()
        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        server.daemon_threads = True
        if not os.fork():
            server.serve_forever()
        iterate(2)
        socket.create_connection(server.server_address).makefile().readline()
    """)
    assert bench.trial(*STALL, command=command)["failure"]["function"] == "handle"


@pytest.mark.parametrize(
    ("call", "verdict"),
    [("ProcessPoolExecutor(1).submit(decode).result()", "crash"), ("Pool(1).apply(decode)", "hang")],
)
def test_a_worker_that_dies_is_named_however_its_parent_trips(bench, call, verdict):
    command = bench.script(f"""
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import Pool, set_start_method
        set_start_method("fork")
        def decode():
            os.kill(os.getpid(), 11)
        iterate(2)
        {call}
    """)
    text = (summary := bench.run("--stall", "1", "--grace", "0", command=command))["conclusion"]["text"]
    assert summary["trials"][0]["verdict"] == verdict
    assert "child process" in text and "died of SIGSEGV" in text and "decode" in text


def test_a_child_whose_stderr_is_hidden_still_leaves_its_fatal_stack(bench):
    (bench.folder / "engine.py").write_text("import os\ndef step(): os.abort()\nstep()\n")
    command = bench.script("""
        import subprocess
        iterate(2)
        if subprocess.run([sys.executable, "engine.py"], stderr=subprocess.DEVNULL).returncode:
            raise RuntimeError("the engine died")
    """)
    failure = bench.trial(command=command)["failure"]
    assert (failure["signal"], failure["process"], failure["function"]) == (
        "SIGABRT",
        "child process",
        "step",
    )


def test_a_child_that_its_parent_killed_is_not_blamed(bench):
    command = bench.script("""
        import subprocess
        helper = subprocess.Popen(["sleep", "60"]); helper.kill(); helper.wait()
        raise ValueError("bad shape")
    """)
    assert bench.trial(command=command)["failure"]["type"] == "ValueError"


@pytest.mark.parametrize("pool", ["multiprocessing.Pool(1)", "futures.ProcessPoolExecutor(1)"])
def test_a_pools_exception_is_placed_in_its_worker(bench, pool):
    script = f"""
        import multiprocessing
        from concurrent import futures
        multiprocessing.set_start_method("fork")
        def parse(text):
            return int(text)
        with {pool} as pool:
            list(pool.map(parse, ["one"]))
    """
    failure = bench.run(command=bench.script(script))["trials"][0]["failure"]
    assert (failure["type"], failure["function"], failure["process"]) == (
        "ValueError",
        "parse",
        "pool worker",
    )


IN_A_THREAD = "import threading; threading.Thread(target=lambda: 1 // 0).start()"
HANDLED = "import traceback\ndef retry():\n    try: 1 // 0\n    except: traceback.print_exc()\nretry()"


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("1 // 0", "It exited with 0, but in 1 trial a script ended in ZeroDivisionError"),
        (IN_A_THREAD, "It exited with 0, but in 1 trial a thread ended in ZeroDivisionError"),
        (HANDLED, "No failures"),
    ],
)
def test_an_exception_that_the_exit_status_hides_leads_the_answer(bench, script, said):
    summary = bench.run(command=["sh", "-c", '"$@"; true', "sh", *bench.script(script)])
    assert summary["status"] == 0
    assert summary["conclusion"]["text"].startswith(said)
