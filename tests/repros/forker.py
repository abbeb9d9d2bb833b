"""Imports torch once, then forks a child for each repro that a test asks for on stdin.

The import takes seconds and a small repro a tenth of one. Each child still has its own process, streams,
environment and exit status.
"""

import json
import os
import runpy
import signal
import sys
import traceback

import torch

# Shorter than a test's own timeout, so that a stuck child cannot hold up the tests after it.
CHILD_SECONDS = 100


def run_repro(request):
    os.chdir(request["folder"])
    os.environ.update(request["env"])
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
    sys.argv = request["argv"]
    sys.path[:1] = [os.path.dirname(sys.argv[0]), *request["path"]]
    signal.alarm(CHILD_SECONDS)
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        return ending.code
    except Exception:
        traceback.print_exc()
        return 1
    return 0


torch.set_num_threads(1)
torch.use_deterministic_algorithms(False)  # Its first call imports much more of torch.
for line in sys.stdin:
    child = os.fork()
    if child == 0:
        status = run_repro(json.loads(line))
        sys.stdout.flush()
        os._exit(status)  # Unloading torch would take longer than the repro did.
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
