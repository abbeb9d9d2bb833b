"""What a command shows, before it runs, of how its trials could mislead."""

import re
from collections.abc import Sequence

_PYTEST = re.compile(r"(?:^|[\s/;&])(?:pytest|py\.test)(?:\s|$)")
_UNCAPTURED = re.compile(r"\s(?:-[vqxl]*s[vqxl]*|--capture[= ](?:no|tee-sys))(?:\s|$)|\{jsonl\}")


def silence_hint(command: Sequence[str]) -> str | None:
    line = " ".join(command)
    if _PYTEST.search(line) and not _UNCAPTURED.search(line):
        return (
            "pytest hides what a test prints, so one that runs longer than --stall looks like a hang: "
            "raise --stall, add -s, or write heartbeats to {jsonl}"
        )
    return None
