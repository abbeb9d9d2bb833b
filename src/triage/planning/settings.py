"""Settings as a user gives them: in plan.toml, in a script's `[tool.triage]` block, or as flags."""

import difflib
import math
import re
import shlex
import sys
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from triage.model.options import Option
from triage.model.plan import PLAN_OPTIONS
from triage.planning.options import OPTION_BY_KEY
from triage.text.errors import UserError
from triage.text.sanitize import decode_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# Keyed as in OPTIONS. A key is present only if the user set it, so that one source can override another.
Settings = Mapping[str, Any]

_SCRIPT_BLOCK = re.compile(r"^# /// script[ \t]*\n((?:#.*\n)+?)# ///[ \t]*$", re.MULTILINE)
_FENCED = re.compile(r"(\s*)```\w* *(\n.*\n) *```\s*", re.DOTALL)
_STRING_OR_WIDE_SPACE = re.compile(
    r"""(#[^\n]*|"{3}(?:\\.|[^\\])*?"{3,5}|'{3}.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*')|[\xa0\u202f\u3000]""",
    re.DOTALL,
)
_FACTOR_NAME = re.compile(r"[A-Za-z_][\w-]*")
_ARM_KEYS = ("name", "values", "env", "needs")
_LONGEST_WAIT = 1e9
_EXPECTED = {
    "switch": "true or false",
    "text": "a string",
    "texts": "a list of strings",
    "words": "a list of strings",
    "count": "a whole number, 1 or more",
    "seconds": "a number of seconds above 0",
    "probability": "a number from 0.5 to below 1, such as 0.99",
    "ratio": "a number above 1, such as 1.2",
    "factors": 'a table such as {dispatch = ["eth", "worker"]}',
    "arms": "a list of tables, each with a name",
}


def parse_plan_file(data: bytes, origin: str) -> Settings:
    table = _parse_toml(_as_typed(decode_text(data)), origin)
    return check_settings(_tool_table(table) or table, origin)


def parse_script_block(data: bytes, origin: str) -> Settings | None:
    """The `[tool.triage]` table of a script's PEP 723 block, if it has one."""
    block = _SCRIPT_BLOCK.search(decode_text(data))
    if block is None or "triage" not in block[1]:
        return None
    table = _tool_table(_parse_toml(re.sub(r"(?m)^# ?", "", block[1]), origin))
    return None if table is None else check_settings(table, origin)


def check_settings(table: Mapping[str, Any], origin: str) -> Settings:
    settings = {}
    for given, value in table.items():
        key = given.replace("_", "-")
        _require_known(key, OPTION_BY_KEY, origin)
        settings[key] = _check_value(OPTION_BY_KEY[key], value, origin)
        if key not in ("name", "description") and "\ufffd" in str(value):
            raise UserError(f"{origin}: {key!r} has a character that is not UTF-8. Save the file as UTF-8.")
    return settings


def plan_fields(settings: Settings) -> dict[str, Any]:
    """Returns the settings that are fields of a plan, as that holds them."""
    given = {option.name: settings[option.key] for option in PLAN_OPTIONS if option.key in settings}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}


def parse_factors(specs: Iterable[str], origin: str = "--vary") -> dict[str, list[str]]:
    """`NAME=a,b`, as typed after --vary."""
    factors: dict[str, list[str]] = {}
    for spec in specs:
        name, equals, values = spec.partition("=")
        if not equals:
            raise UserError(f"{spec!r} gives no values to vary. Write NAME=a,b.")
        factors.setdefault(name.strip(), []).extend(_split_values(name.strip(), values, origin))
    return factors


def _split_values(name: str, text: str, origin: str) -> list[str]:
    """An empty value is meant if it comes first, or stands among flags. Any other is a stray comma."""
    values = [value.replace("\\,", ",") for value in re.split(r"(?<!\\),", text)]
    are_flags = all(re.match(r"--?[A-Za-z]", value) for value in values if value)
    if values.count("") > 1 or ("" in values[1:] and not are_flags):
        raise UserError(
            f"{origin}: a value of {name} is empty. Remove the spare comma. "
            f"If you mean an empty value, put it first, as in {name}=,--flag."
        )
    return values


def _as_typed(text: str) -> str:
    """Without what pasting from a chat or a web page adds. Strings are left as they are."""
    # The fence's own line stays, empty, so that an error's line number is right.
    fenced = _FENCED.fullmatch(text)
    text = fenced[1] + fenced[2] if fenced else text
    return _STRING_OR_WIDE_SPACE.sub(lambda found: found[1] or " ", text)


def _parse_toml(text: str, origin: str) -> dict[str, Any]:
    try:
        table = tomllib.loads(text)
        # A hexadecimal number can be too long for Python to print, which would fail much later.
        repr(table)
        return table
    except (ValueError, RecursionError) as error:
        has_odd_quotes = re.search("[“”‘’\ufffd]", text)
        hint = 'Use straight quotes ("), and UTF-8.' if has_odd_quotes else "Correct that line."
        raise UserError(f"{origin} is not valid TOML: {error}. {hint}") from None


def _tool_table(table: Mapping[str, Any]) -> Mapping[str, Any] | None:
    tool = table.get("tool")
    found = tool.get("triage") if isinstance(tool, dict) else None
    return found if isinstance(found, dict) else None


def _require_known(key: str, known: Collection[str], origin: str) -> None:
    if key not in known:
        nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]
        raise UserError(f"{origin}: unknown key {key!r}. The nearest valid name is {nearest!r}.")


def _check_value(option: Option, value: Any, origin: str) -> Any:
    try:
        checked = _converted(option, value, origin)
    except (TypeError, ValueError, OverflowError):
        checked = None
    if checked is None:
        shown = repr(value)[:80]
        raise UserError(f"{origin}: {option.key!r} must be {_EXPECTED[option.kind]}, not {shown}.")
    return checked


def _converted(option: Option, value: Any, origin: str) -> Any:
    """The value in its one stored form; None, TypeError or ValueError if it has none."""
    match option.kind:
        case "switch":
            return value if isinstance(value, bool) else None
        case "text" if option.key in ("device", "devices", "slurm-job"):
            return ",".join(_texts(value)) if isinstance(value, list) else _text(value)
        case "text" if option.key == "sbatch" and isinstance(value, list):
            return shlex.join(_texts(value))
        case "text":
            return _text(value) if isinstance(value, str) else None
        case "texts" if option.key == "env":
            return _assignments(value, origin)
        case "texts":
            return _one_or_more(value)
        case "words":
            return _texts(shlex.split(value) if isinstance(value, str) else value)
        case "count":
            value = int(value) if isinstance(value, str) else value
            return value if type(value) is int and value >= 1 else None
        case "seconds":
            value = float(value.removesuffix("s")) if isinstance(value, str) else value
            return _seconds(value, zero_allowed=option.key == "grace")
        case "probability":
            return _probability(_text(value))
        case "ratio":
            return ratio if 1 < (ratio := float(_text(value).removesuffix("x"))) < math.inf else None
        case "factors":
            return _factors(value, origin)
        case "arms":
            return [_arm(table, origin) for table in value] if isinstance(value, list) else None


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, (str, int, float)) or "\0" in str(value):
        raise TypeError
    return str(value)


def _texts(values: Any) -> list[str]:
    if not isinstance(values, list):
        raise TypeError
    return [_text(value) for value in values]


def _one_or_more(value: Any) -> list[str]:
    return _texts([value] if isinstance(value, str) else value)


def _assignments(value: Any, origin: str) -> list[str]:
    if isinstance(value, dict):
        value = [f"{name}={_text(text)}" for name, text in value.items()]
    assignments = _one_or_more(value)
    for assignment in assignments:
        if not re.match(r"[A-Za-z_]\w*=", assignment):
            name = re.split(r"[=\s]", assignment)[0]
            raise UserError(
                f"{origin}: the 'env' entry {name!r} is no assignment. Write NAME=VALUE, with no spaces."
            )
    return assignments


def _seconds(value: Any, zero_allowed: bool) -> float | None:
    if type(value) not in (int, float) or math.isnan(value):
        return None
    return min(float(value), _LONGEST_WAIT) if value > 0 or (zero_allowed and value == 0) else None


def _probability(text: str) -> float | None:
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    return value if 0.5 <= value < 1 else None


def _factors(value: Any, origin: str) -> dict[str, list[str]]:
    table = value if isinstance(value, dict) else parse_factors(_one_or_more(value), origin)
    factors = {
        name: _texts(_split_values(name, values, origin) if isinstance(values, str) else values)
        for name, values in table.items()
    }
    for name, values in factors.items():
        _require_factor_name(name, origin)
        if not values:
            raise UserError(f"{origin}: {name} has no values. List at least one.")
        if len(set(values)) < len(values):
            raise UserError(f"{origin}: {name} has the same value twice. List each once, and raise --trials.")
    return factors


def _require_factor_name(name: str, origin: str) -> None:
    if not _FACTOR_NAME.fullmatch(name):
        raise UserError(f"{origin}: {name!r} cannot be varied. Name it with letters, digits and underscores.")


def _arm(table: Any, origin: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise TypeError
    for key in table:
        _require_known(key, _ARM_KEYS, f"{origin}, in arms")
    if not table.get("name"):
        raise TypeError
    arm: dict[str, Any] = {"name": _text(table["name"]), "needs": _texts(table.get("needs", []))}
    for key in ("values", "env"):
        arm[key] = {name: _text(value) for name, value in {**table.get(key, {})}.items()}
        for name in arm[key]:
            _require_factor_name(name, origin)
    return arm
