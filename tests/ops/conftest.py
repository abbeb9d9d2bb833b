import os
import subprocess
import sys
from pathlib import Path

import pytest

from triage import agent


@pytest.fixture(scope="session")
def paired_logs(tmp_path_factory):
    """The folder with the logs of paired_runs.py."""
    folder = tmp_path_factory.mktemp("paired")
    env = {
        **os.environ,
        "TRIAGE_OPS": "hash",
        "TRIAGE_TRIAL_DIR": str(folder),
        "PYTHONPATH": str(Path(agent.__file__).parent),
        "OMP_NUM_THREADS": "1",
    }
    subprocess.run([sys.executable, Path(__file__).with_name("paired_runs.py"), folder], env=env, check=True)
    return folder
