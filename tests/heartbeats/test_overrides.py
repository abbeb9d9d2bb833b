import subprocess
import sys

import pytest

from triage.heartbeats.overrides import MappedKey, Overrides, parse_overrides
from triage.text.errors import UserError


def test_no_options_mean_no_overrides():
    assert parse_overrides([], None) == Overrides()


def test_the_last_map_of_a_field_wins():
    overrides = parse_overrides(["ms=a", "iteration=n", "latency=data.b:total-seconds"], None)
    assert overrides.maps == (MappedKey("ms", "data.b", "s", total=True), MappedKey("i", "n"))


@pytest.mark.parametrize(
    ("maps", "pattern", "remedy"),
    [
        (["ms"], None, "FIELD=KEY"),
        (["speed=x"], None, "use one of i, ms"),
        (["ms=x:hours"], None, "use ns, us, ms or s"),
        (["i=x:ms"], None, "remove it"),
        ([], "(", "no regular expression"),
        ([], r"(\d+)", "name them"),
        ([], r"(?P<speed>\d+)", "unknown group speed"),
        ([], r"(?P<i>\d*)", "empty line"),
    ],
)
def test_a_mistake_comes_with_its_remedy(maps, pattern, remedy):
    with pytest.raises(UserError, match=remedy):
        parse_overrides(maps, pattern)


def test_checking_options_does_not_load_numpy():
    code = (
        "import sys, triage.heartbeats.overrides, triage.model.heartbeats; sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
