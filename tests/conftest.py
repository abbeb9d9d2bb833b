import os

import pytest
from workbench import Workbench

# Hundreds of processes are started, and each would else compile the package afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def bench(tmp_path):
    workbench = Workbench(tmp_path)
    yield workbench
    workbench.close()
