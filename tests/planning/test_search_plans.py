"""The settings that make a search, and empty values."""

import shlex

import pytest

from triage.cli.parser import parse
from triage.planning.build import make_plan
from triage.planning.settings import check_settings, parse_plan_file
from triage.planning.settings_text import command_line
from triage.text.errors import UserError


def planned(**given):
    return make_plan(check_settings({"command": ["echo", "{n}", "{flag}"], **given}, "flags"))


@pytest.mark.parametrize(
    ("spec", "values"),
    [
        ("flag=,--fused", ["", "--fused"]),
        ("flag=--slow,", ["--slow", ""]),
        ("flag=", [""]),
        ("flag=1..3", ["1..3"]),
    ],
)
def test_for_run_a_value_may_be_empty_and_a_range_is_text(spec, values):
    assert [arm.values["flag"] for arm in planned(vary=[spec]).arms] == values


@pytest.mark.parametrize("spec", ["n=a,b,", "n=a,,b", "n=,", "n=-1,"])
def test_a_stray_comma_is_named(spec):
    with pytest.raises(UserError, match="spare comma"):
        planned(vary=[spec])


def test_an_empty_variable_is_set_and_not_removed():
    assert [arm.env for arm in planned(vary_env=["V=,unset"]).arms] == [{"V": ""}, {"V": None}]


def test_shrink_starts_from_the_last_values_however_many_there_are():
    flags = [f"F{number}=unset,1" for number in range(20)]
    plan = planned(
        search="shrink", vary=["n=0,8..1000000000", "flag=--kept"], vary_env=flags, confidence="99%"
    )
    assert (plan.trials, plan.search.confidence, len(plan.search.factors)) == (2000, 0.99, 21)
    assert [arm.values for arm in plan.arms] == [{"n": "1000000000", "flag": "--kept"}]
    words = shlex.split(command_line({**plan.settings, "search": "shrink"}))
    assert parse(words[1:]).vary == ["n=0,8..1000000000", "flag=--kept"]


def test_a_plan_file_holds_a_search_and_the_trials_of_another_plan_are_not_its_cap(tmp_path):
    path = tmp_path / "plan.toml"
    path.write_text('command = "echo {n}"\nvary = {n = "1..9"}\ntrials = 5\n')
    assert make_plan({"repro": str(path), "search": "shrink"}).trials == 2000
    plan = make_plan(parse_plan_file(path.read_bytes() + b'search = "shrink"', "plan.toml"))
    assert (plan.trials, plan.search.factors[0].size) == (5, 9)


def test_a_range_outside_a_shrink_gets_a_warning():
    assert "only `shrink` reads ranges" in planned(vary=["n=1..3"]).notes[-1]


def test_each_vendor_has_its_own_suspects():
    nvidia, none = (
        planned(search="suspects", vendor=vendor).search.suspects for vendor in ("nvidia", "none")
    )
    assert set(nvidia) - set(none) == {"blocking launches", "no caching allocator"}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"search": "shrink", "vary": ["n=4"]}, "nothing to shrink"),
        ({"search": "shrink", "vary": ["n=1..8,4"]}, "overlap"),
        ({"search": "shrink", "vary": ["n=1..64:8"]}, "Write 8..64:8, or 1..57:8"),
        ({"search": "shrink", "vary": ["n=8..64:0"]}, "a step of 0"),
        ({"search": "bisect", "slower": 0.2}, "a number above 1"),
        ({"slower": 2}, "belongs to `triage bisect`"),
        ({"search": "suspects", "vary": ["n=1,2"]}, "as in --vary n=1"),
        ({"search": "suspects", "until_fail": True}, "Leave out --until-fail"),
        ({"search": "suspects", "confidence": 95}, "such as 0.99"),
        ({"search": "guess"}, "no search guess"),
        ({"confidence": 0.9}, "belongs to a search"),
        ({"commits": "a..b"}, "belongs to `triage bisect`"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(given, said):
    with pytest.raises(UserError, match=said):
        planned(**given)
