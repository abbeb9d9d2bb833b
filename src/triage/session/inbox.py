"""Requests on their way to the recorder, one file each."""

import contextlib
import json
import os
import time
from pathlib import Path

from triage.model.requests import Request
from triage.model.serialization import decode, encode
from triage.session.layout import REQUESTS, write_atomically


def leave_request(folder: Path, request: Request) -> None:
    (folder / REQUESTS).mkdir(parents=True, exist_ok=True)
    write_atomically(
        folder / REQUESTS / f"{time.time_ns()}-{os.getpid()}", json.dumps(encode(request)).encode()
    )


def waiting_requests(folder: Path) -> list[str]:
    """Their files, oldest first."""
    inbox = f"{folder}/{REQUESTS}"
    with contextlib.suppress(OSError):
        return [f"{inbox}/{name}" for name in sorted(os.listdir(inbox)) if not name.startswith(".")]
    return []


def take_requests(folder: Path) -> list[Request]:
    requests = []
    for path in map(Path, waiting_requests(folder)):
        with contextlib.suppress(OSError, ValueError):
            data = path.read_bytes()
            path.unlink()
            requests.append(decode(Request, json.loads(data)))
    return requests
