"""Session folders written by hand, with fixed times, for screens that must come out the same each time."""

from __future__ import annotations

import fcntl
import json
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from triage.model import journal
from triage.model.environment import Device, Environment
from triage.model.evidence import Evidence, ProcessState, Telemetry
from triage.model.plan import Arm, Plan
from triage.model.serialization import encode
from triage.model.stacks import Frame, Stack, ThreadStack
from triage.session import layout
from triage.session.journal_file import JournalWriter

START = 1_790_000_000.0
ETH, WORKER = "dispatch=eth", "dispatch=worker"
GOOD, FLIPPED = "9f3a61c07be2d458", "41d7e0b25c9a83f6"
PLAN = Plan(
    "grid-sample-trace",
    ("python", "repro.py", "--dispatch", "{dispatch}"),
    (Arm(ETH, {"dispatch": "eth"}), Arm(WORKER, {"dispatch": "worker"})),
    cwd="/home/ada/tt",
    trials=10,
    reset="tt-smi -r 0",
)
_FRAMES = (
    Frame(
        "/venv/lib/python3.12/site-packages/ttnn/decorators.py",
        370,
        "__call__",
        "return self.function(*args)",
    ),
    Frame("/home/ada/tt/repro.py", 97, "replay", "ttnn.synchronize_device(dev)"),
    Frame("/home/ada/tt/repro.py", 131, "main", "replay(dev, trace)"),
)


class Stage:
    """Appends to a session as a recorder would. `now` moves on with what is written."""

    def __init__(self, folder: Path, plan: Plan = PLAN, firmware: str = "18.5.0") -> None:
        self.folder, self.now, self.number, self.iterations = folder, START, 0, 0
        self._arms: list[str] = []
        (folder / layout.REQUESTS).mkdir(parents=True)
        (folder / layout.HEADER).write_text(json.dumps(encode(layout.Header(1, START, "0.1.0", plan))))
        card = Device(
            "tenstorrent", "0", "/dev/tenstorrent/0", "0000:01:00.0", "wormhole n300", {"firmware": firmware}
        )
        facts = Environment({"kernel": "6.8.0"}, {"version": "3.12.3"}, {"ttnn": "0.81.0"}, devices=(card,))
        self.record(journal.RecorderStarted(START, 4000), journal.EnvironmentRecorded(START, facts))

    @contextmanager
    def recording(self) -> Iterator[None]:
        with (self.folder / layout.LOCK).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def record(self, *records: journal.Record) -> None:
        writer = JournalWriter(self.folder / layout.JOURNAL)
        for record in records:
            writer.append(record)
        writer.close()

    def write(self, lines: Iterable[str | Mapping[str, object]], stream: str = layout.STDOUT) -> None:
        with (self.folder / layout.trial_member(self.number) / stream).open("a") as file:
            file.writelines(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)

    def begin(self, arm: str = ETH, card: int = 0) -> None:
        self.number, self.iterations = self.number + 1, 0
        (self.folder / layout.trial_member(self.number)).mkdir(parents=True)
        command = ("python", "repro.py", "--dispatch", arm.partition("=")[2])
        readings = {"temperature": 62.0, "clock": 1000.0, "power": None}
        self.record(
            journal.TrialStarted(
                self.now,
                self.number,
                arm,
                self._arms.count(arm),
                command,
                {"PYTHONUNBUFFERED": "1"},
                worker=card or None,
                card=card,
            ),
            journal.ChildStarted(self.now, self.number, 4242),
            journal.TelemetryRead(self.now, self.number, Telemetry(self.now, 0.01, "0", readings)),
        )
        self._arms.append(arm)
        self.write(["Opening user mode device driver", {"ev": "open", "grid": "8x8"}])

    def iterate(
        self, count: int, spikes: Mapping[int, float] = {}, flip_at: int = -1, **fields: object
    ) -> None:
        chance, usual = random.Random(self.number), 12.3 if self._arms[-1] == ETH else 15.1
        lines = []
        for i in range(count):
            ms = spikes.get(i, round(usual + chance.random() ** 4, 2))
            self.now += ms / 1000
            digest = {"digest": FLIPPED if i == flip_at else GOOD} if i % 50 == 0 else {}
            lines.append({"ev": "iter", "i": i, "ms": ms, **digest, **fields})
        self.iterations = count
        self.write(lines)

    def stall(self) -> None:
        since, self.now = self.now, self.now + 60
        evidence = Evidence(
            self.now,
            "stall",
            (Stack((ThreadStack(_FRAMES, main=True),), 4242, "agent"),),
            (ProcessState(4242, 4000, "python repro.py --dispatch eth", "spinning", 100.0, 912_000_000, 9),),
            last_lines=(f'{{"ev": "iter", "i": {self.iterations - 1}, "ms": 12.31}}',),
            warnings=("Allocating device buffers is unsafe while a trace is active",),
        )
        self.record(
            journal.StallFlagged(self.now, self.number, "loop", since, self.iterations - 1),
            journal.EvidenceTaken(self.now, self.number, evidence),
        )

    def end(self, verdict: journal.Verdict = "pass", reason: str = "exit 0") -> None:
        self.now += 1
        self.record(journal.TrialEnded(self.now, self.number, verdict, "loop", reason))

    def passing(self, arm: str) -> None:
        self.begin(arm)
        self.iterate(600)
        self.end()

    def hanging(self, after: int) -> None:
        self.begin(ETH)
        self.iterate(after)
        self.stall()
        self.end("hang", f"no progress for 90 s after iteration {after - 1}, at repro.py:97 in replay")

    def rounds(self, hangs: Iterable[int]) -> None:
        """In balanced order. An eth trial hangs after so many iterations, or passes for 0."""
        for position, after in enumerate(hangs):
            for arm in (ETH, WORKER)[:: -1 if position % 2 else 1]:
                if arm == ETH and after:
                    self.hanging(after)
                else:
                    self.passing(arm)

    def on_cards(self, count: int) -> None:
        """A worker on each card, in mid-trial. Card n has got to iteration 10 + n."""
        for card in range(1, count + 1):
            self.record(journal.WorkerStarted(self.now, card, "box", 4000 + card, card, str(card - 1)))
            self.begin(ETH if card % 2 else WORKER, card)
            self.iterate(10 + card)

    def finish(self) -> None:
        self.record(journal.RecorderEnded(self.now, "finished", "The plan has run out."))
