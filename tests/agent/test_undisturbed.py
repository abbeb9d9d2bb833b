"""A script behaves under the agent as it does bare."""

import subprocess
import sys

import pytest
from workbench import functions_of

from triage.recorder.command import agent_variables, environment_with


def under_the_agent(folder, code):
    env = environment_with(agent_variables(folder, None))
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=60)


def test_a_script_may_cap_its_address_space(tmp_path):
    code = "from resource import *; setrlimit(RLIMIT_AS, (64 << 20,) * 2); print(len(bytes(20 << 20)))"
    assert under_the_agent(tmp_path, code).stdout == f"{20 << 20}\n"
    assert len((tmp_path / "threads").read_text().splitlines()) == 1


def test_limits_and_the_stack_size_are_as_they_were(tmp_path):
    code = "import resource, threading; print(resource.getrlimit(resource.RLIMIT_AS), threading.stack_size())"
    assert under_the_agent(tmp_path, code).stdout == subprocess.check_output(
        [sys.executable, "-c", code], text=True
    )


def test_many_forks_leave_no_file_and_no_descriptor_each(tmp_path):
    code = """import os
def descriptors_at_depth(depth):
    if depth == 0:
        return len(os.listdir("/proc/self/fd"))
    if (pid := os.fork()) == 0:
        os._exit(descriptors_at_depth(depth - 1))
    return os.waitpid(pid, 0)[1] >> 8
print(len({descriptors_at_depth(depth) for depth in [0, 5] + [1] * 200}))"""
    assert under_the_agent(tmp_path, code).stdout == "1\n"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inputs", "signalled", "threads"]


def test_a_subinterpreter_is_left_alone(tmp_path):
    module = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    pytest.importorskip(module)
    done = under_the_agent(tmp_path, f"import {module} as each; each.destroy(each.create())")
    assert (done.returncode, done.stderr) == (0, "")


def test_an_agent_that_cannot_start_is_silent_and_the_users_sitecustomize_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    env = environment_with(agent_variables(tmp_path / "missing", str(tmp_path)))
    done = subprocess.run([sys.executable, "-c", ""], env=env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("theirs\n", "")


def test_a_process_ends_with_its_main_thread(bench):
    trial = bench.trial(
        "--stall", "60", command=bench.script("import ctypes\niterate(1)\nctypes.CDLL(None).pthread_exit(0)")
    )
    assert (trial["verdict"], trial["stalls"]) == ("pass", [])


def test_forks_that_are_stuck_with_the_gil_each_give_their_own_stack(bench):
    body = """
        import ctypes
        def child(): block(ctypes.PyDLL)
        def parent(): block(ctypes.PyDLL)
        if os.fork() == 0:
            iterate(1)
            child()
        parent()
    """
    trial = bench.trial(command=bench.script(body))
    places = {stack["pid"] == trial["pid"]: functions_of(stack)[1] for stack in trial["stalls"][0]["stacks"]}
    assert places == {True: "parent", False: "child"}


def test_a_call_that_a_second_thread_forbids_names_no_stacks(bench):
    body = "import ctypes\nassert ctypes.CDLL(None).unshare(0x10000) == 0"
    assert "--no-stacks" in bench.trial(command=bench.script(body))["reason"]
    assert bench.trial("--no-stacks", command=bench.script(body))["verdict"] == "pass"
