"""How long `triage diff` takes to pair two logs of 100,000 ops, and with how much memory.

The logs are made up, with the agent's writer: a chain of ops whose outputs all have one size and three forms,
so that any could be any other's pair. Exits 1 if the fault is not placed, or past 20 s or 1 GB.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from triage.agent._triage_agent.oplog import layout, places, table, writer
from triage.searches.diff.answer import answer
from triage.searches.diff.values import read_values

OPS, FAULT_AT, ELEMENTS, FORMS = 100_000, 70_000, 4096, 3


def write(folder: Path, noise: float, error_after_fault: float) -> None:
    log, same, own = writer.Log(str(folder), False, OPS), *map(np.random.default_rng, (0, 1))
    (folder / "values").mkdir()
    sketches = table.MappedTable(
        str(folder / "values" / log.name) + layout.SKETCHES, layout.SKETCH, 1 << 19, 1
    )
    latest = [-1, -1]
    for number in range(1, OPS + 1):
        site = log.site("mm", 0, places.OpPlace("model.py", 1 + (number == FAULT_AT)))
        log.leave(log.enter(site))
        error = error_after_fault if number >= FAULT_AT else noise
        buckets = same.normal(size=(FORMS, layout.BUCKETS)) + error * own.normal(size=(FORMS, layout.BUCKETS))
        sources, latest = (*latest, -1, -1), [latest[1], sketches.count]
        for form, row in enumerate(buckets):
            head = layout.SKETCH_HEAD.pack(number, ELEMENTS, site, 0, form, 2**-7, *sources)
            sketches.append(head + np.append(row, [0, row @ row, 0]).astype("<f4").tobytes())


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        sides = Path(name, "reference"), Path(name, "port")
        with multiprocessing.Pool(1) as pool:
            pool.starmap(write, [(sides[0], 0, 0), (sides[1], 0.005, 0.2)])
        began = time.process_time()
        state, findings = answer(*map(read_values, sides), [])
        seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{state.text}\n{seconds:.1f} s of CPU, {peak / 1e6:.0f} MB")
    return int(findings[0].line != 2 or seconds > 20 or peak > 1e9)


if __name__ == "__main__":
    sys.exit(main())
