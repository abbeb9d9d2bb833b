"""Session folders written with the recorder's own journal, for tests that need exact contents."""

from __future__ import annotations

import hashlib
import json
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from triage.model import journal
from triage.model.environment import Device, Environment, InputFile
from triage.model.evidence import Evidence, ProcessState
from triage.model.plan import Arm, Plan
from triage.model.stacks import Frame, Stack, ThreadStack
from triage.report.report_data import Privacy, ReportData, gather
from triage.session import layout
from triage.session.journal_file import JournalWriter
from triage.session.migrations.settings import with_settings
from triage.session.reader import SessionReader

START = 1_790_000_000.0
DIGEST, OTHER_DIGEST = "9f3a61c07be2d458", "0badc0de5eed1234"
ETH, WORKER = "dispatch=eth", "dispatch=worker"
HOST = {"name": "lab-box-17", "user": "marguerite", "home": "/home/marguerite"}
FACTS = Environment(
    host=HOST,
    interpreter={"path": "/home/marguerite/venv/bin/python", "version": "3.10.12"},
    packages={"ttnn": "0.81.1", "numpy": "1.26.4"},
    git={"commit": "5c1f0e7a9b3d2c4e6f8091a2b3c4d5e6f7081920", "dirty": "yes"},
    devices=(Device("tenstorrent", "0", bus="0000:01:00.0", name="n300", details={"firmware": "18.5.0"}),),
    variables={"TT_METAL_WATCHER": "5"},
)
STUCK = Frame("/home/marguerite/bug/repro.py", 97, "main", "ttnn.synchronize_device(dev)")


class MadeSession:
    def __init__(
        self,
        sessions: Path,
        facts: Environment = FACTS,
        environment: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        usual = {
            "name": "repro",
            "command": ("{python}", "{script}", "--dispatch", "{dispatch}"),
            "arms": (Arm(ETH, {"dispatch": "eth"}), Arm(WORKER, {"dispatch": "worker"})),
            "cwd": "/home/marguerite/bug",
            "script": STUCK.file,
        }
        self.plan = Plan(**{**usual, **settings})
        if "settings" not in settings:
            self.plan = with_settings(self.plan)
        self.folder = layout.create_session(sessions, self.plan, "0.1.0")
        self.arms_run: list[str] = []
        self.write(layout.ENVIRONMENTS, json.dumps(environment or {}) + "\n")
        self.record(journal.RecorderStarted(START, 1), journal.EnvironmentRecorded(START, facts))

    def record(self, *records: journal.Record) -> None:
        with closing(JournalWriter(self.folder / layout.JOURNAL)) as writer:
            for record in records:
                writer.append(record)

    def write(self, name: str, data: str | bytes) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)

    def input(self, path: str, data: bytes, role: Any = "script") -> None:
        stored = f"inputs/{'attached' if role == 'attachment' else 'script'}/{path.rpartition('/')[2]}"
        self.write(stored, data)
        file = InputFile(path, role, len(data), hashlib.sha256(data).hexdigest(), stored)
        self.record(journal.InputsSaved(START, (file,)))

    def trial(
        self,
        arm: str = ETH,
        verdict: Any = "pass",
        beats: Iterable[Mapping[str, Any]] | None = None,
        files: Mapping[str, str | bytes] | None = None,
        reason: str = "exit 0",
        frame: Frame = STUCK,
    ) -> int:
        """With no verdict, the trial has not ended."""
        number, index = len(self.arms_run) + 1, self.arms_run.count(arm)
        self.arms_run.append(arm)
        t = START + 10 * number
        lines = "".join(json.dumps(beat) + "\n" for beat in (iterations(20) if beats is None else beats))
        for name, data in {layout.HEARTBEATS: lines, **(files or {})}.items():
            self.write(f"{layout.trial_member(number)}/{name}", data)
        command = ("/home/marguerite/venv/bin/python", STUCK.file, *self.plan.command[2:])
        self.record(journal.TrialStarted(t, number, arm, index, command, {"PYTHONUNBUFFERED": "1"}))
        if verdict == "hang":
            stack = Stack((ThreadStack((frame,), main=True),), 4242, "agent")
            process = ProcessState(4242, 1, "python", "spinning", 100.0, 1 << 28, 3)
            self.record(
                journal.StallFlagged(t + 5, number, "loop", t + 1, 19),
                journal.EvidenceTaken(t + 5, number, Evidence(t + 5, "stall", (stack,), (process,))),
            )
        if verdict:
            self.record(journal.TrialEnded(t + 8, number, verdict, "loop", reason))
        return number

    def end(self) -> Path:
        self.record(
            journal.RecorderEnded(START + 10 * len(self.arms_run) + 9, "finished", "The plan ran out.")
        )
        return self.folder


def iterations(
    count: int, ms: float = 12.0, odd_at: int | None = None, **fields: Any
) -> list[dict[str, Any]]:
    """With a digest on every fifth."""
    beats = [{"ev": "iter", "i": i, "ms": ms + i % 7 / 10, **fields} for i in range(count)]
    for beat in beats[::5]:
        beat["digest"] = OTHER_DIGEST if beat["i"] == odd_at else DIGEST
    return beats


def eth_against_worker(sessions: Path, **settings: Any) -> MadeSession:
    """Ten trials each, of which seven of eth hang."""
    made = MadeSession(sessions, trials=10, **settings)
    made.input(STUCK.file, b"import ttnn\n")
    for index in range(10):
        for arm in (ETH, WORKER) if index % 2 == 0 else (WORKER, ETH):
            if arm == ETH and index % 4 != 0:
                made.trial(arm, "hang", reason="no progress for 90 s", files={"stderr": "last words\n"})
            else:
                made.trial(arm, beats=iterations(40, 12.0 if arm == ETH else 15.0))
    return made


def report_data(path: Path, privacy: Privacy | None = None) -> ReportData:
    with closing(SessionReader(path)) as reader:
        return gather(reader, privacy or Privacy())


def members(bundle: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(bundle) as archive:
        return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


def with_every_picture(sessions: Path) -> Path:
    """Hangs, a changed digest, a spike, two cases, a divergence table and a stage ladder."""
    made = MadeSession(sessions, simulated=True)
    stages = [
        {
            "ev": "result",
            "table": "stages",
            "stage": stage,
            "drift": at > 0,
            "isolated_drift": at == 2,
            "ok": at != 2,
        }
        for at, stage in enumerate(["sinusoid", "mlp", "projection", "norm"])
    ]
    for arm, ms, share in ((ETH, 12.0, 3), (WORKER, 15.0, 1)):
        beats = iterations(3000, ms, odd_at=600 if arm == ETH else None, case="large")
        beats[1234]["ms"] = 40.0
        divergence = [
            {
                "size": size,
                "coordinates": share * size**2 // 300,
                "of": 4 * size,
                "max_difference": 1e-6 * size,
            }
            for size in (8, 32, 128, 256)
        ]
        rows = [{"ev": "result", "table": "divergence", "ok": False, **row} for row in divergence]
        made.trial(
            arm,
            "mismatch",
            [*beats, *iterations(50, 2.0, case="small"), *rows, *stages],
            reason="bits differ",
        )
    made.trial(
        ETH, "hang", iterations(1412, case="large"), {"stderr": "last words\n"}, "no progress for 90 s"
    )
    made.trial(WORKER, "pass", iterations(3000, 15.5, case="large"))
    made.trial(WORKER, "stopped", iterations(200, 15.2, case="large"), reason="stopped by the user")
    return made.end()
