"""Plans a session for the folder that it is to run in, which need not be the console's own."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys

from triage.model.plan import Plan
from triage.planning.build import make_plan
from triage.planning.settings import Settings
from triage.recorder.client import import_path
from triage.text.errors import UserError

_BOOTSTRAP = (
    "import os, sys; sys.path[:] = sys.argv[1].split(os.pathsep); "
    "from triage.console.plan_in_folder import answer_parent; answer_parent()"
)


def plan_in(folder: str, settings: Settings) -> Plan:
    """For another folder a child plans it: this process's threads are reading files by relative paths."""
    if not os.path.isdir(folder):
        raise UserError(
            f"The session ran in {folder}, which does not exist here. `triage rerun` runs its plan here."
        )
    if os.path.samefile(folder, "."):
        return make_plan(settings)
    command = [sys.executable, "-c", _BOOTSTRAP, import_path()]
    done = subprocess.run(command, input=pickle.dumps(settings), capture_output=True, cwd=folder, check=False)
    answer = (
        pickle.loads(done.stdout) if done.returncode == 0 else done.stderr.decode(errors="replace")[-300:]
    )
    if not isinstance(answer, Plan):
        raise UserError(answer)
    return answer


def answer_parent() -> None:
    """With the plan, or with why there is none."""
    answer: Plan | str
    try:
        answer = make_plan(pickle.load(sys.stdin.buffer))
    except (UserError, OSError) as error:
        answer = str(error)
    pickle.dump(answer, sys.stdout.buffer)
