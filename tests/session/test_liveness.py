"""A recorder on another host is known by its pulse, since its lock need not reach this one."""

import os
import time

from triage.model.plan import Arm, Plan
from triage.session.layout import PULSE, create_session
from triage.session.liveness import recorder_alive, take_recorder_lock, write_pulse


def test_a_fresh_pulse_from_another_host_keeps_a_second_recorder_out(tmp_path):
    folder = create_session(tmp_path, Plan("x", (), (Arm("default"),)), "")
    write_pulse(folder)
    assert not recorder_alive(folder)
    (folder / PULSE).write_text("another-login-node")
    assert (recorder_alive(folder), take_recorder_lock(folder)) == (True, None)
    os.utime(folder / PULSE, (0, time.time() - 600))
    assert not recorder_alive(folder)
