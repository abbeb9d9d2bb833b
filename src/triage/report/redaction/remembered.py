"""What earlier bundles of a session hid, so that no later one shows it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from triage.model.serialization import decode, encode
from triage.session import layout
from triage.text.errors import UserError

FILE = f"{layout.PRIVATE}/redaction.json"


@dataclass(frozen=True)
class Remembered:
    # Those given to `triage bundle --redact`.
    patterns: tuple[str, ...] = ()
    # Secrets and names that only the shell that wrote a bundle knew.
    environments: tuple[Mapping[str, str], ...] = ()


def read_remembered(folder: Path | None) -> Remembered:
    if folder is None:
        return Remembered()
    try:
        return decode(Remembered, json.loads((folder / FILE).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return Remembered()
    except (OSError, ValueError, RecursionError) as error:
        # Going on without it would show what it hides.
        raise UserError(
            f"Cannot read {folder / FILE} ({error}). Mend it, or delete it and give each --redact again."
        ) from None


def remember(folder: Path, patterns: tuple[str, ...], environment: Mapping[str, str]) -> None:
    old = read_remembered(folder)
    is_new = environment and environment not in old.environments
    new = Remembered(
        tuple(dict.fromkeys((*old.patterns, *patterns))),
        (*old.environments, environment) if is_new else old.environments,
    )
    if new != old:
        (folder / layout.PRIVATE).mkdir(mode=0o700, exist_ok=True)
        layout.write_atomically(folder / FILE, json.dumps(encode(new), indent=1).encode())
