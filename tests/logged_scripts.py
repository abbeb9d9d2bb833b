"""Runs a script under the agent's op log, with no recorder."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import triage.agent
from triage.recorder.command import environment_with

SCRIPTS = Path(__file__).parent / "fixtures" / "op_scripts"
AGENT = Path(triage.agent.__file__).parent


def start(folder, script, *arguments, ops="hash", marks=None):
    """With `ops=None`, the script runs bare."""
    folder.mkdir(parents=True, exist_ok=True)
    changes = {"PYTHONPATH": str(AGENT), "TRIAGE_OPS": ops, "TRIAGE_TRIAL_DIR": str(folder)} if ops else {}
    return subprocess.Popen(
        [sys.executable, str(SCRIPTS / script), *arguments],
        env=environment_with({**changes, "TRIAGE_OP_MARKS": marks and str(marks), "PYTHONUNBUFFERED": "1"}),
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(child):
    output, errors = child.communicate(timeout=110)
    assert child.returncode == 0, errors
    return output


def line_of(script, mark):
    """The line that ends in the comment `# mark`."""
    lines = (SCRIPTS / script).read_text().splitlines()
    (found,) = (number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))
    return found


def rows_at(log, script, mark, op=None):
    line = line_of(script, mark)
    sites = [i for i, site in enumerate(log.sites) if site.line == line and op in (None, site.op)]
    return np.flatnonzero(np.isin(log.site, sites)).tolist()
