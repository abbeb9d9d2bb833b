import subprocess
import sys
from pathlib import Path

import pytest

from triage.model.stacks import NativeFrame, parse_dumps

FIXTURES = Path(__file__).parents[1] / "fixtures" / "faulthandler"
ENDINGS = {
    "timeout": ("Timeout (0:00:01)!", "v.py:11"),
    "segv": ("Fatal Python error: Segmentation fault", "v.py:27"),
    "signal": (None, "v.py:29"),
}


def sample(name):
    return (FIXTURES / f"{name}.txt").read_text()


def only_dump(text):
    (stack,) = parse_dumps(text)
    return stack


@pytest.mark.parametrize("version", ["3.10", "3.13", "3.14"])
@pytest.mark.parametrize("kind", ENDINGS)
def test_every_version_gives_the_main_thread_first_and_the_users_own_line(version, kind):
    text = sample(f"{version}-{kind}")
    stack = only_dump(text)
    main, worker = stack.threads

    assert (stack.header, stack.place.location) == ENDINGS[kind]
    assert (stack.fatal, main.main, worker.main) == (kind == "segv", True, False)
    assert [frame.function for frame in worker.frames] == ["worker", "run", "_bootstrap_inner", "_bootstrap"]
    assert [frame.own for frame in worker.frames] == [True, False, False, False]
    assert worker.name == ("background-matm" if version == "3.14" else None)
    assert stack.raw == text.rstrip()


def test_this_interpreters_crash_puts_the_crashed_thread_first():
    script = """import faulthandler, os, resource, threading
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
faulthandler.enable()
def doomed():
    os.abort()
thread = threading.Thread(target=doomed)
thread.start()
thread.join()
"""
    stack = only_dump(subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr)

    assert stack.header == "Fatal Python error: Aborted"
    assert (stack.place.function, stack.place.line) == ("doomed", 5)
    assert [thread.main for thread in stack.threads] == [False, True]


@pytest.mark.parametrize("name", ["3.12-deep", "3.13-deep"])
def test_a_deep_stack_is_marked_as_cut_with_or_without_a_marker(name):
    (thread,) = only_dump(sample(name)).threads

    assert (len(thread.frames), thread.truncated) == (100, True)


def test_beyond_a_hundred_threads_none_is_called_the_main_one():
    threads = only_dump(sample("3.10-many_threads")).threads

    assert (len(threads), any(thread.main for thread in threads)) == (100, False)


def test_the_c_stack_and_the_collectors_note_are_kept_as_text_but_are_no_frames():
    stack = only_dump(sample("3.14-gc"))
    (thread,) = stack.threads

    assert [frame.function for frame in thread.frames] == ["string_at", "__del__", "<module>"]
    assert "Garbage-collecting" in stack.raw and "_Py_DumpStack" in stack.raw


def test_a_thread_may_have_no_frame():
    assert [len(thread.frames) for thread in only_dump(sample("3.14-no_frame")).threads] == [1, 0]


def test_a_header_may_follow_a_progress_bar_on_its_line():
    assert only_dump(sample("3.10-midline")).header == "Timeout (0:00:00.200000)!"


def test_escaped_names_are_spelled_out():
    assert only_dump(sample("3.13-unicode")).place.function == "測定_é"


@pytest.mark.parametrize("text", [sample("3.13-repeat_fraction"), sample("3.10-signal") * 2])
def test_dumps_in_a_row_are_told_apart(text):
    first, second = parse_dumps(text)

    assert first == second


def test_garbled_dumps_of_several_processes_give_what_is_legible():
    stacks = parse_dumps(sample("3.12-four-processes-one-stderr"))

    assert (stacks[0].header, stacks[-1].header) == ("Timeout (0:00:00.909720)!", "Timeout (0:00:00.932363)!")
    assert stacks[0].place.location == stacks[-1].place.location == "<string>:4"


@pytest.mark.parametrize(
    "form",
    [
        "{}\r\n",
        "{}\r",
        "{}  \n",
        "\x1b[31m{}\x1b[0m\n",
        "[rank1]: {}\n",
        "[default0]:{}\n",
        "[1,0]<stderr>:{}\n",
        " 3: {}\n",
        "2026-12-25T04:58:41.3881234Z {}\n",
    ],
)
def test_line_ends_colours_and_margins_change_nothing(form):
    text = sample("3.14-timeout")

    assert only_dump("".join(map(form.format, text.splitlines()))) == only_dump(text)


def test_other_output_around_and_inside_a_dump_is_left_out():
    lines = sample("3.10-timeout").splitlines(keepends=True)
    traceback = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nValueError\n'
    text = "".join(["banner\n", *lines[:3], "tick\n", *lines[3:], traceback])

    assert only_dump(text) == only_dump("".join(lines))


def test_a_dump_cut_anywhere_invents_no_frame():
    text = sample("3.13-segv")
    places = {(frame.file, frame.line) for thread in only_dump(text).threads for frame in thread.frames}
    seen = {
        (frame.file, frame.line)
        for end in range(len(text))
        for stack in parse_dumps(text[:end])
        for thread in stack.threads
        for frame in thread.frames
    }

    assert seen == places


@pytest.mark.parametrize(
    ("file", "library", "is_own"),
    [
        ("/usr/local/src/conda/python-3.10.22/Python/thread_pthread.h", None, False),
        ("Python/thread_pthread.h", "/opt/uv/cpython-3.13/bin/python3.13t", False),
        ("/home/conda/feedstock_root/build_artifacts/openblas/blas_server.c", "/env/libopenblas.so", False),
        ("/home/me/Python/ring.c", "/home/me/Python/libring.so", True),
        ("/usr/local/src/ring/ring.c", "/usr/local/bin/ring", True),
    ],
)
def test_the_interpreter_and_condas_libraries_are_not_the_users_code(file, library, is_own):
    assert NativeFrame("wait", file, 479, library).own == is_own
