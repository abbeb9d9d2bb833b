"""What arming the CUDA core dump adds to a short iteration. Needs an NVIDIA card and torch.

Armed and plain processes alternate, and each pair gives one ratio of median iteration times.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from triage.devices.cuda_dump import arming_variables

PAIRS = 12
LOOP = """
import statistics, time, torch
x, times = torch.ones(256, 256, device="cuda"), []
for _ in range(15_000):
    began = time.perf_counter()
    (torch.relu(x @ x) @ x).sum().item()
    times.append(time.perf_counter() - began)
print(statistics.median(times[3000:]))
"""


def iteration_seconds(variables: dict[str, str]) -> float:
    return float(subprocess.check_output([sys.executable, "-c", LOOP], env={**os.environ, **variables}))


def main() -> None:
    # A move to another core changes the time by more than the dump does.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        settings = {"plain": {}, "armed": arming_variables(Path(folder))}
        for pair in range(PAIRS):
            order = sorted(settings, reverse=pair % 2 == 1)
            times = {name: iteration_seconds(settings[name]) for name in order}
            ratios.append(times["armed"] / times["plain"])
            print(f"plain {times['plain'] * 1e6:.1f} us, armed {times['armed'] * 1e6:.1f} us", flush=True)
    print(f"armed / plain: median {statistics.median(ratios):.3f}, {min(ratios):.3f} to {max(ratios):.3f}")


if __name__ == "__main__":
    main()
