import time

import pytest
from console.recording import stop_recorders

from triage.console.screens import launcher


@pytest.fixture(autouse=True)
def only_own_repros_are_checked(monkeypatch):
    """Each check of a shipped repro would import torch."""
    check = launcher.what_is_missing
    monkeypatch.setattr(launcher, "what_is_missing", lambda repro: None if repro.shipped else check(repro))


@pytest.fixture(autouse=True)
def plain_surroundings(tmp_path, monkeypatch):
    """An empty working directory, UTC, and none of the user's wishes about colour. No recorder is left."""
    monkeypatch.chdir(tmp_path)
    for name in ("NO_COLOR", "COLORFGBG", "TRIAGE_THEME", "TRIAGE_NO_BRAILLE", "TRIAGE_SESSIONS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
    stop_recorders(tmp_path)
