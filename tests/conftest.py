import os
import signal

import pytest
from workbench import Workbench

# Hundreds of processes are started, and each would else compile the package afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# A shell's background job ignores SIGINT, and its children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def bench(tmp_path):
    workbench = Workbench(tmp_path)
    yield workbench
    workbench.close()
