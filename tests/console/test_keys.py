from collections import Counter
from pathlib import Path

import pytest

from triage.console import keys

SCREENS = [keys.SESSION_GROUPS, keys.LAUNCHER_GROUPS, keys.FORM_GROUPS, keys.COMPARE_GROUPS]
MANUAL = Path(__file__).parents[2] / "docs" / "console.md"


@pytest.mark.parametrize("groups", SCREENS)
def test_no_key_has_two_meanings_on_one_screen(groups):
    every = (key for group in (*groups, keys.MOVING) for key in group.keys if key.keys)
    assert Counter(name for key in every for name in key.keys.split(",")).most_common(1)[0][1] == 1


def test_the_manual_lists_every_key():
    every = [key for groups in SCREENS for group in groups for key in group.keys if key.keys]
    manual = MANUAL.read_text()
    assert [key for key in every if f"| `{key.shown}` | {key.help} |" not in manual] == []
