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
# No test sees the defaults of the box that it runs on.
os.environ["XDG_CONFIG_HOME"] = os.path.join(os.path.dirname(__file__), "no-such-folder")
# A shell's background job ignores SIGINT, and its children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """With torch and Textual loaded, collecting garbage as often as usual is slow."""
    gc.freeze()
    gc.set_threshold(200_000, 5, 5)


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
