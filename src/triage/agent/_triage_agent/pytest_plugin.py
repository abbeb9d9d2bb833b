"""A pytest plugin that records each test's start and end, which captured output does not show.

It adds itself once the script imports pytest. `PYTEST_PLUGINS` would break a pytest that cannot import us.
"""

import os
import sys

from .inputs import record_file

# The recorder's half is in analysis/output/tests.py.
PATH = os.path.join(os.environ.get("TRIAGE_TRIAL_DIR", ""), "tests.log")
# A test may have replaced `open` with a mock that counts its calls.
OPEN = open
is_reporting = False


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


def pytest_configure(config: object) -> None:
    """Under xdist, the controller hears of every worker's tests."""
    global is_reporting
    is_reporting = not hasattr(config, "workerinput")
    # Its settings decide what is collected, and from where it is imported.
    record_file(getattr(config, "inipath", None))


def pytest_runtest_logstart(nodeid: str) -> None:
    record("started", nodeid)


def pytest_runtest_logfinish(nodeid: str) -> None:
    record("ended", nodeid)


def pytest_runtest_logreport(report: object) -> None:
    if getattr(report, "failed", False):
        is_timeout = "Failed: Timeout" in str(getattr(report, "longrepr", ""))
        record("timed-out" if is_timeout else "failed", getattr(report, "nodeid", ""))


def pytest_sessionfinish() -> None:
    record("finished", "")


def record(event: str, test: str) -> None:
    try:
        if is_reporting:
            with OPEN(PATH, "ab", buffering=0) as file:
                file.write(f"{event} {' '.join(test.splitlines())}\n".encode(errors="replace"))
    except Exception:
        return
