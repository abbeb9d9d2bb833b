import random
from dataclasses import replace

import pytest
from simulated_searches import every_combination

from triage.analysis.arms.factors import by_factor, is_factorial

FACTORS = {"batch": ("8", "32"), "fused": ("", "--fused"), "dtype": ("fp32", "bf16", "fp16", "fp8")}
SIZES = {"batch": ("64", "8", "16", "24", "32"), "fused": ("", "--fused")}


def finding(rate, trials=4, test="fisher", factors=FACTORS, **options):
    return by_factor(every_combination(random.Random(1), rate, trials, **factors, **options), test)


def needs_both(arm):
    return arm["batch"] == "32" and arm["fused"] != ""


@pytest.mark.parametrize("test", ["fisher", "sequential"])
def test_names_the_values_that_the_failure_needs(test):
    found = finding(needs_both, test=test)
    assert found.text == "fails only with batch=32 and --fused (16 of 16, against 0 of 48)"
    assert found.worst.startswith("batch=32,fused=--fused")
    assert found.p < 1e-9


@pytest.mark.parametrize(
    ("rate", "factors", "words"),
    [
        (lambda arm: not arm["fused"], FACTORS, "only without --fused (32 of 32"),
        (
            lambda arm: arm["batch"] == "8" and not arm["fused"],
            FACTORS,
            "only with batch=8 and without --fused",
        ),
        (lambda arm: arm["dtype"] in ("bf16", "fp8"), FACTORS, "only with dtype=bf16 or fp8 ("),
        (lambda arm: arm["batch"] == "32" or arm["fused"] != "", FACTORS, "only with batch=32 or --fused ("),
        (
            lambda arm: int(arm["batch"]) >= 24 and arm["fused"] != "",
            SIZES,
            "only with batch ≥ 24 and --fused (",
        ),
        (lambda arm: int(arm["batch"]) <= 16, SIZES, "only with batch ≤ 16 ("),
    ],
)
def test_words_each_kind_of_rule(rate, factors, words):
    assert finding(rate, factors=factors).text.startswith(f"fails {words}")


def test_a_higher_rate_is_not_called_the_only_one():
    found = finding(lambda arm: 0.7 if arm["fused"] else 0.1, trials=10)
    assert found.text.startswith("fails more often with --fused (")


def test_one_trial_of_each_of_64_combinations_is_enough():
    factors = {name: ("", f"--{name}") for name in "abcdef"}
    found = finding(lambda arm: bool(arm["b"] and arm["e"]), trials=1, factors=factors)
    assert found.text == "fails only with --b and --e (16 of 16, against 0 of 48)"


def test_a_bad_card_is_not_blamed_on_the_factor_that_ran_there():
    assert finding(needs_both, card=needs_both) is None


def test_arms_with_no_valid_trial_sit_out():
    tallies = every_combination(random.Random(1), needs_both, 4, **FACTORS)
    tallies = [replace(each, trials=()) if each.arm.values["dtype"] == "fp8" else each for each in tallies]
    assert by_factor(tallies, "sequential").text.endswith("--fused (12 of 12, against 0 of 36)")


def test_factors_that_change_together_are_not_told_apart():
    tallies = every_combination(random.Random(1), needs_both, 20, batch=("8", "32"), fused=("", "--fused"))
    assert is_factorial(tallies)
    assert not is_factorial([tallies[0], tallies[-1]])
    assert by_factor([tallies[0], tallies[-1]], "fisher") is None


@pytest.mark.parametrize("rate", [0, 0.1, 0.5, 1])
def test_seldom_names_a_factor_that_has_no_effect(rate):
    draw = random.Random(2)
    sessions = (every_combination(draw, lambda arm: rate, 4, **FACTORS) for _ in range(40))
    assert sum(by_factor(tallies, "fisher") is not None for tallies in sessions) <= 2
