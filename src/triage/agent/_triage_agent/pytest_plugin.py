"""A pytest plugin that records what becomes of each test, and leaves out those that a trial is not to run.

It adds itself once the script imports pytest. `PYTEST_PLUGINS` would break a pytest that cannot import us.
pytest's objects are typed as Any, since the agent imports nothing before it must.
"""

import os
import sys

# A test may have replaced those of `os` with mocks.
from posix import stat

from .inputs import is_own, record_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# The recorder's half is in analysis/output/tests_log.py.
FOLDER = os.environ.get("TRIAGE_TRIAL_DIR", "")
PATH = os.path.join(FOLDER, "tests.log")
LOGS = {1: os.path.join(FOLDER, "stdout"), 2: os.path.join(FOLDER, "stderr")}
# Files whose lines `run ID` choose tests and their order, and whose lines `started ID` leave tests out.
SELECTION = [os.path.join(FOLDER, name) for name in os.environ.get("TRIAGE_TESTS", "").split(":") if name]
# A test may have replaced `open` with a mock that counts its calls.
OPEN = open
MOST_FRAMES, LONGEST_TEXT = 30, 2000
is_reporting = is_parallel = has_left_out_all = False


class ImportWatcher:
    """It finds no module, so every import goes on as it would."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith("_pytest."):
            config = vars(sys.modules.get("_pytest.config", sys))
            if __name__ not in config.get("default_plugins", (__name__,)):
                config["default_plugins"] = (*config["default_plugins"], __name__)


def install() -> None:
    # The docstring's mark keeps pytest from warning that it cannot rewrite our assertions.
    sys.modules[__name__].__doc__ = "PYTEST_DONT_REWRITE"
    sys.meta_path.insert(0, ImportWatcher)


def never_raises(report: "Callable[..., None]") -> "Callable[..., None]":
    def guarded(*arguments: object) -> None:
        try:
            report(*arguments)
        except Exception:
            return

    return guarded


def pytest_load_initial_conftests(early_config: "Any", args: "list[str]") -> None:
    """Tests that are to run in some order must share one process."""
    if early_config.pluginmanager.hasplugin("xdist") and any(line.startswith("run ") for line in selection()):
        args.insert(args.index("--") if "--" in args else len(args), "-n0")


def pytest_configure(config: "Any") -> None:
    """Under xdist, the controller hears of every worker's tests."""
    global is_reporting, is_parallel
    is_reporting = not hasattr(config, "workerinput")
    is_parallel = bool(getattr(config.option, "numprocesses", 0))
    # Its settings decide what is collected, and from where it is imported.
    record_file(getattr(config, "inipath", None))
    record_invocation(config)
    watch_timeouts(sys.modules.get("pytest_timeout"))


def pytest_collection_finish(session: "Any") -> None:
    record_fact("collected", "", {"count": len(session.items)})


def pytest_collection_modifyitems(config: "Any", items: "list[Any]") -> None:
    global has_left_out_all
    lines = [line.partition(" ") for line in selection()]
    done = {test for event, _, test in lines if event == "started"}
    order = {test: position for position, (event, _, test) in enumerate(lines) if event == "run"}
    if done or order:
        names = {item: " ".join(item.nodeid.splitlines()) for item in items}
        kept = {item for item in items if names[item] not in done and (names[item] in order or not order)}
        config.hook.pytest_deselected(items=[item for item in items if item not in kept])
        chosen = [item for item in items if item in kept]
        items[:] = sorted(chosen, key=lambda item: order.get(names[item], 0))
        has_left_out_all = not items


# After the other plugins, which could else undo the order. This is what `pytest.hookimpl` would set.
vars(pytest_collection_modifyitems)["pytest_impl"] = {"trylast": True}


def pytest_runtest_logstart(nodeid: str) -> None:
    if is_reporting:
        record("started", nodeid)
        record_offsets(nodeid)


def pytest_runtest_logfinish(nodeid: str) -> None:
    if is_reporting:
        record_offsets(nodeid)
        record("ended", nodeid)


def pytest_runtest_makereport(item: "Any", call: "Any") -> None:
    """Only the process that runs a test has its exception."""
    if call.excinfo is not None:
        record_exception(item.nodeid, call.excinfo)


def pytest_runtest_logreport(report: "Any") -> None:
    if is_reporting:
        record_report(report)


def pytest_sessionfinish(session: "Any") -> None:
    # An earlier pytest of the same script has nothing left, and must not keep the next from running.
    if has_left_out_all and session.exitstatus == 5:
        session.exitstatus = 0
    if is_reporting:
        record("finished", "")


@never_raises
def watch_timeouts(plugin: "Any") -> None:
    """pytest-timeout's thread ends an xdist worker with no word, which would look like a crash."""
    time_out = plugin.timeout_timer

    def timeout_timer(item: "Any", *rest: object) -> None:
        record_timeout(item.nodeid)
        time_out(item, *rest)

    plugin.timeout_timer = timeout_timer


@never_raises
def record_timeout(test: str) -> None:
    import threading
    import traceback

    record("timed-out", test)
    main = sys._current_frames()[threading.main_thread().ident or 0]
    record_fact("raised", test, {"frames": own_frames(list(traceback.walk_stack(main)))})


@never_raises
def record_invocation(config: "Any") -> None:
    if is_reporting:
        facts = {"paths": list(config.args), "root": str(config.rootdir), "cwd": os.getcwd()}
        record_fact("invoked", "", {**facts, "stops_early": bool(config.option.maxfail)})


@never_raises
def record_exception(test: str, raised: "Any") -> None:
    import traceback

    frames = own_frames(list(traceback.walk_tb(raised.tb))[::-1])
    facts = {"type": raised.type.__name__, "message": str(raised.value)[:LONGEST_TEXT], "frames": frames}
    record_fact("raised", test, facts)


@never_raises
def record_report(report: "Any") -> None:
    if report.failed:
        record("timed-out" if "Failed: Timeout" in str(report.longrepr) else "failed", report.nodeid)
    facts = {"when": report.when, "outcome": report.outcome, "seconds": round(report.duration, 6)}
    if hasattr(report, "wasxfail"):
        facts["outcome"] = "xpassed" if report.passed else "xfailed"
    if isinstance(report.longrepr, (str, tuple)):
        text = report.longrepr if isinstance(report.longrepr, str) else report.longrepr[-1]
        facts["message"] = text[:LONGEST_TEXT]
    if report.when == "call":
        lines = (line for _, text in report.sections for line in text.splitlines() if "pcc" in line.lower())
        facts["printed"] = "\n".join(line[:LONGEST_TEXT] for line in lines)[-10 * LONGEST_TEXT :]
    record_fact("report", report.nodeid, facts)


@never_raises
def record_offsets(test: str) -> None:
    """Tell how much the trial has printed, with what still waits in its pipes, for a pytest run with -s."""
    from fcntl import ioctl
    from termios import FIONREAD

    if not is_parallel:
        waiting = {fd: int.from_bytes(ioctl(fd, FIONREAD, bytes(4)), sys.byteorder) for fd in LOGS}
        sizes = [waiting[fd] + stat(path).st_size for fd, path in LOGS.items()]
        record_fact("offsets", test, {"offsets": sizes})


def own_frames(frames: "list[Any]") -> "list[dict[str, object]]":
    """Return the user's frames, the innermost first, without those that hide from pytest's tracebacks."""
    return [
        {"file": frame.f_code.co_filename, "line": line, "function": frame.f_code.co_name}
        for frame, line in frames
        if is_own(frame.f_code.co_filename)
        and "__tracebackhide__" not in frame.f_code.co_varnames
        and frame.f_globals.get("__name__") != "__main__"
    ][:MOST_FRAMES]


def selection() -> "list[str]":
    lines = []
    for path in filter(os.path.exists, SELECTION):
        with OPEN(path, encoding="utf-8", errors="replace") as file:
            lines += file.read().splitlines()
    return lines


@never_raises
def record_fact(event: str, test: str, facts: "dict[str, object]") -> None:
    from json import JSONEncoder

    record(event, JSONEncoder().encode({"test": " ".join(test.splitlines()), **facts}))


@never_raises
def record(event: str, text: str) -> None:
    with OPEN(PATH, "ab", buffering=0) as file:
        file.write(f"{event} {' '.join(text.splitlines())}\n".encode(errors="replace"))
