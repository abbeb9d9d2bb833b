"""Every worker at a glance, and keys that act on the right one."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from console.driving import SMALL, watching
from console.staging import PLAN, Stage

from triage.model import journal
from triage.model.requests import Request
from triage.session.inbox import take_requests


def busy_box(count):
    stage = Stage(Path("sessions/box"), replace(PLAN, devices="all", trials=2 * count))
    stage.on_cards(count)
    return stage


@pytest.mark.parametrize("count", [1, 8, 16, 17, 64])
async def test_each_workers_card_arm_iteration_state_and_temperature_are_in_view(count):
    stage = busy_box(count)
    with stage.recording():
        async with watching(stage.folder, SMALL, stage.now) as user:
            await user.sees(f"◐ {count} running")
            cells = re.findall(r"◐(\d+) +(?:running +)?(eth|work\w*) +(\d+) 62°", user.text)
    assert [(int(card), int(iteration)) for card, _, iteration in cells] == [
        (n, 10 + n) for n in range(count)
    ]


async def test_many_workers_give_way_to_a_trials_details_and_come_back():
    stage = busy_box(64)
    with stage.recording():
        async with watching(stage.folder, SMALL, stage.now) as user:
            await user.click("◐41")
            await user.sees("#42 worker on card 41 running")
            await user.press("2")
            await user.sees("Trials", '"i": 51')
            await user.press("W")
            await user.sees("◐63")


async def test_release_and_dump_go_to_the_selected_trials_worker():
    stage = busy_box(4)
    stage.record(*(journal.WaitBegan(stage.now, "hold", f"Trial {n} is held.", n) for n in (2, 3)))
    with stage.recording():
        async with watching(stage.folder, SMALL, stage.now) as user:
            await user.click("H2")
            await user.sees("Trial 3 is held.")
            await user.press("h", "d")
            requests = []
            await user.until(lambda: requests.extend(take_requests(stage.folder)) or len(requests) == 2)
    assert requests == [Request("release", worker=3), Request("dump", worker=3)]


async def test_a_queued_worker_shows_slurms_reason():
    stage = Stage(Path("sessions/cluster"), replace(PLAN, slurm=2))
    stage.on_cards(1)
    stage.record(journal.WorkerQueued(stage.now, 2, "7_1", "Resources"))
    with stage.recording():
        async with watching(stage.folder, SMALL, stage.now) as user:
            await user.sees("◐box:0 running", "queued Resources", "… 1 queued")
