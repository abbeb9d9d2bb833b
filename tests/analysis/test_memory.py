from dataclasses import replace

import pytest

from triage.analysis.answer.memory import memory_finding
from triage.model.evidence import Telemetry
from triage.model.journal import MemorySample, TrialEnded, TrialStarted
from triage.ops.remedies import unseeded_generator
from triage.session.model import Trial


def trial_using(host, card=None):
    """Both give the MiB in use after a number of iterations."""
    counts = range(10, 210, 10)
    samples = tuple(MemorySample(count, int(host(count)) << 20, count / 10) for count in counts)
    polls = tuple(Telemetry(count / 10, 0, "0", {"memory": card(count)}) for count in counts if card)
    end = TrialEnded(21, 1, "pass", "loop", "", memory=samples)
    return Trial(TrialStarted(0, 1, "default", 0, ()), end=end, telemetry=polls)


def test_a_leak_is_a_finding_with_its_rate_and_charts():
    found = memory_finding([trial_using(lambda count: 500 + 4 * count)])
    assert found.text.startswith("its memory grows steadily, by 4")
    assert [chart.title for chart in found.blocks] == ["Memory", "Latency"]
    assert not found.is_failure


def test_a_leak_on_the_card_is_one_too():
    found = memory_finding([trial_using(lambda count: 500, lambda count: 1000 + 20 * count)])
    assert found.text.startswith("its card's memory grows steadily")


def test_a_few_polls_of_the_card_show_a_leak_only_if_the_trial_failed():
    whole = trial_using(lambda count: 500, lambda count: 1000 + 20 * count)
    brief = replace(whole, telemetry=whole.telemetry[2::7])
    assert memory_finding([brief]) is None
    found = memory_finding([replace(brief, end=replace(brief.end, verdict="error"))])
    assert found.text.startswith("its card's memory grows steadily, by 21 MB an iteration")


@pytest.mark.parametrize(
    "host",
    [
        lambda count: 500 + 8 * min(count, 100),
        lambda count: 500 + 900 * (count > 120),
        lambda count: 500 + count / 10,
        lambda count: 500 + count % 70 * 10,
    ],
    ids=["a cache that fills", "one step", "a few MiB", "up and down"],
)
def test_other_growth_is_none(host):
    assert memory_finding([trial_using(host)]) is None


def test_a_generator_without_a_seed_is_named_by_its_line(tmp_path):
    (tmp_path / "data.py").write_text("a = default_rng(0)\n# default_rng()\nb = np.random.default_rng()\n")
    assert "`default_rng()` at data.py:3" in unseeded_generator([None, str(tmp_path / "data.py")])
