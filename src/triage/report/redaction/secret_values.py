"""Whether a value could be the secret that its label announces, or is a setting, a word or a figure."""

import re

from triage.text.secret_names import Certainty

_SETTING = re.compile(
    r"true|false|yes|no|on|off|none|null|nil|unset|auto|default|bearer|basic|\d+:\d+"
    r"|(?:str|string|bytes|int|bool)(?:,? .*|,)?"
    # How a message about a secret starts.
    r"|(?:not|the|an?|is|if|no|optional|required|missing|invalid|incorrect|expired|failed|denied|ok|error"
    r"|authentication|permission|command|enter)(?:[.,:!]|[.,:]? .*)?"
    r"|\d{0,3}|-\d+|-?\d+\.\d+(?:e[+-]?\d+)? ?(?:[mun]?s|%)?"
    r"|\d+(?:\.\d+)+(?:[.+-]?(?:a|b|rc|dev|post|cu)\d+)*"
    r"|\W{1,3}|\W*[*.…]+\W*|<[^<>]*>|\[[a-z_ ]*\]|REDACTED(?:_\d+)?",
    re.IGNORECASE | re.DOTALL,
)
# Where a shell, a format string or a template puts the real value.
_REFERENCE = re.compile(
    r"\$\(.*|`.*`|\$?\{\{.*?\}\}|\$\{[^{}]*\}|\{[\w.\[\]'\"()!:-]*\}|\$(?:[A-Z_][A-Z\d_]*|[a-z_]+|\d)\b"
    r"|%(?:\(\w+\))?[srd]\b|\\[nrt]"
)
_PATH = re.compile(r"(?:~|\.\.?)?(?:/[\w.@-]+)+/?|[\w./-]+\.(?:json|ya?ml|txt|pem|key|crt|toml|ini|py)")
_BASE64_WITH_SLASH = re.compile(r"/(?![a-z]+/)[A-Za-z0-9/]{20,}")
# A sentence, a regular expression, a function's signature or a colour.
_SENTENCE_OR_SYNTAX = re.compile(r"\S \S+ |\[.+\]|\(.+\)|\A#[0-9a-fA-F]{6}\Z")
_TERM = re.compile(r"(?:b?float|[bt]f|fp|u?int|conv|layer|block|stage|pass|phase|cuda:)\d{1,2}d?")
_PART = re.compile(r"([A-Za-z]*)(?:\d{1,3}[A-Za-z]{0,3}|\dx\d+[A-Za-z]?)?")
_LETTERS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SYLLABLES = re.compile(r"[^aeiouy]{0,3}(?:[aeiouy]{1,3}[^aeiouy]{1,4})*[aeiouy]{0,3}")
_SHORTEST_RANDOM = 12


def could_be_secret(value: str, certainty: Certainty) -> bool:
    value = value.strip()
    if _is_setting(value):
        return False
    if certainty == "certain":
        return True
    if _SENTENCE_OR_SYNTAX.search(value):
        return False
    if certainty == "unlikely":
        return looks_random(value)
    if certainty == "likely" and len(value) >= 12 and " " not in value:
        return True
    return len(value) >= 6 and (not is_ordinary(value) or "secret" in value or "passw" in value)


def is_ordinary(value: str) -> bool:
    """Words, a number, or a name made of them: `forward`, `128001`, `Llama-3.1-8B`. Not `hunter2`."""
    if not value.isascii():
        return not re.search(r"\d", value)
    parts = re.findall(r"[^\s_.,;/()\[\]<>|=+-]+", _TERM.sub("", value).replace("::", "."))
    if len(parts) == 1 and not parts[0].isalpha():
        return parts[0].isdigit() and len(parts[0]) < _SHORTEST_RANDOM
    return all(map(_PART.fullmatch, parts)) and not looks_random(value)


def looks_random(value: str) -> bool:
    """As a generated key does: long, unbroken, and a third or more of it no words."""
    if not re.fullmatch(r"[!-~]+", value) or len(value) < _SHORTEST_RANDOM:
        return False
    if re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,}", value, re.IGNORECASE):
        return True
    if not re.search(r"[^_./:-]{10}", value):
        return False
    in_words = sum(len(word) for word in _LETTERS.findall(value) if _is_word(word))
    return 1.5 * in_words < sum(map(str.isalnum, value))


def _is_word(letters: str) -> bool:
    letters = letters.lower()
    vowels = sum(map(letters.count, "aeiouy"))
    if len(letters) < 3 or 4 * vowels < len(letters) - 1 or re.search("q[^uw]|[jvz][^aeiouy]", letters):
        return False
    return vowels > 0 and len(letters) < 40 and _SYLLABLES.fullmatch(letters) is not None


def _is_setting(value: str) -> bool:
    if _SETTING.fullmatch(value) or (_PATH.fullmatch(value) and not _BASE64_WITH_SLASH.fullmatch(value)):
        return True
    rest = _REFERENCE.sub(" ", value)
    # `pa$sword` and `Tr0ub$DOR` are passwords.
    is_template = rest != value and not re.search(r"[A-Za-z0-9]\$\w", value)
    return is_template and is_ordinary(re.sub("[@:]", " ", rest))
