"""Puts the machine into the journal, before a recorder's first trial."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Sequence

from triage.model.journal import EnvironmentRecorded
from triage.recorder.context import RecorderContext
from triage.recorder.messages import Hello
from triage.recorder.provenance.environment import read_environment
from triage.recorder.provenance.interpreters import Interpreters
from triage.session.layout import ENVIRONMENTS


def record_the_machine(
    context: RecorderContext, workers: Sequence[Hello], interpreters: Interpreters
) -> None:
    """The host is the first worker's, which under Slurm is not the recorder's."""
    with contextlib.suppress(OSError), (context.folder / ENVIRONMENTS).open("a") as file:
        file.write(json.dumps(dict(os.environ)) + "\n")
    first, earlier = workers[0], context.session.environment
    devices = {
        device.bus or device.id: device
        for each in workers
        if each.host == first.host
        for device in each.devices
    }
    current = read_environment(
        context.plan, first.host_facts, tuple(devices.values()), first.gaps, interpreters
    )
    changed = [
        name for name in ("git", "variables", "packages") if getattr(earlier, name) != getattr(current, name)
    ]
    if context.session.trials and changed:
        last = context.session.trials[-1].number
        context.journal.note(
            f"The environment changed after trial {last} ({', '.join(changed)}); the journal has both."
        )
    context.journal.write(EnvironmentRecorded(time.time(), current))
