"""A factor's value as it reads in a sentence."""

from collections.abc import Sequence


def setting_words(name: str, value: str, values: Sequence[str]) -> str:
    """`batch=32`, or `--fused` and `without --fused` for a factor that is one flag or nothing."""
    if len(values) == 2 and "" in values:
        flag = values[0] or values[1]
        given = flag if flag.startswith("-") else f"{name}={flag}"
        return given if value else f"without {given}"
    return f"{name}={value}" if value else f"an empty {name}"


def with_and_without(phrases: Sequence[str], joiner: str = "and") -> str:
    """`with batch=32 and --fused`, or `with batch=32 and without --fused`."""
    absent = [phrase for phrase in phrases if phrase.startswith("without ")]
    given = [phrase for phrase in phrases if phrase not in absent]
    *most, last = [f"with {given[0]}", *given[1:], *absent] if given else absent
    return f"{', '.join(most)} {joiner} {last}" if most else last
