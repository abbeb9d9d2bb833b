import gc
import os
import signal

import pytest
from warm_triage import spawn_warm_recorder
from workbench import Workbench

# Hundreds of processes are started, and each would else compile the package afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The idle threads of torch and NumPy would spin, on cores that other tests need.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_THREAD_TIMEOUT="4")
# For rare_gc.pth, which `make test` installs.
os.environ["RARE_GC"] = "1"
# No test sees the defaults of the box that it runs on.
os.environ["XDG_CONFIG_HOME"] = os.path.join(os.path.dirname(__file__), "no-such-folder")
# A shell's background job ignores SIGINT, and its children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)
# With torch and Textual loaded, collecting garbage as often as usual is slow.
gc.set_threshold(200_000, 5, 5)

# Each costs seconds, so all the tests that use one go to the same worker.
SHARED_FIXTURES = {
    "browser", "cluster", "features", "forker", "library", "logs", "model_step", "paired_logs", "traced",
}  # fmt: skip
# The run ends with short tests, so that no worker is left waiting for another.
FIRST = ("test_docs.py", "recorder", "agent", "report", "cli", "console", "devices")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def place(item):
        top = item.path.relative_to(config.rootpath).parts[1]
        return FIRST.index(top) if top in FIRST else len(FIRST)

    items.sort(key=place)
    for item in items:
        if shared := SHARED_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(min(shared)))


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def warm_recorders():
    """It also fails if the function is renamed, after which each recorder would start cold, unnoticed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("triage.recorder.client._spawn_recorder", spawn_warm_recorder)
        yield


@pytest.fixture
def bench(tmp_path):
    workbench = Workbench(tmp_path)
    yield workbench
    workbench.close()
