"""The colours. Views name a style by what it means, and each has a form with no colour."""

import os
from functools import cache

from rich.style import Style
from textual.theme import Theme

DARK, LIGHT, COLOURLESS = "triage-dark", "triage-light", "ansi-dark"
ARM_STYLES = 6

# Each colour on a dark and on a light background.
_COLOURS = {
    "background": ("#12161d", "#fbfbf9"),
    "bar": ("#1e2530", "#e9ebee"),
    "selected": ("#283549", "#d9e6f7"),
    "text": ("#d6dbe4", "#20262e"),
    "dim": ("#8b95a7", "#5d6675"),
    "faint": ("#434d60", "#b4bbc6"),
    "accent": ("#74b4ff", "#0b5fc4"),
    "good": ("#6fcf8e", "#187a3a"),
    "bad": ("#ff7079", "#c81e2c"),
    "warn": ("#f2c55c", "#8f5f00"),
    "changed": ("#e594f2", "#9c2bb3"),
    "arm0": ("#56c7f5", "#0672a8"),
    "arm1": ("#ffa45c", "#b85200"),
    "arm2": ("#b39dff", "#6240d0"),
    "arm3": ("#4fd6be", "#047a68"),
    "arm4": ("#f591b7", "#b52c68"),
    "arm5": ("#c3d36b", "#5f7000"),
}
# Each style's definition, with the colours above in braces, and its definition where there are none.
_STYLES = {
    "base": ("{text} on {background}", "none"),
    "bar": ("on {bar}", "none"),
    "selected": ("on {selected}", "reverse"),
    "bold": ("bold", "bold"),
    "dim": ("{dim}", "dim"),
    "faint": ("{faint}", "dim"),
    "heading": ("bold {accent}", "bold underline"),
    "key": ("bold {accent}", "bold"),
    "chip": ("bold {background} on {accent}", "bold reverse"),
    "chip-warn": ("bold {background} on {warn}", "bold reverse"),
    "chip-bad": ("bold {background} on {bad}", "bold reverse"),
}


def starting_theme() -> str:
    if "NO_COLOR" in os.environ:
        return COLOURLESS
    if chosen := {"light": LIGHT, "dark": DARK}.get(os.environ.get("TRIAGE_THEME", "")):
        return chosen
    # Terminals that set COLORFGBG end it with the number of their background's colour.
    return LIGHT if os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15") else DARK


def has_braille() -> bool:
    """The Linux console's fonts have none."""
    return not os.environ.get("TRIAGE_NO_BRAILLE") and os.environ.get("TERM") != "linux"


@cache
def style_of(names: str, theme: str, base: str = "base") -> Style:
    return sum((Style.parse(_definition(name, theme)) for name in f"{base} {names}".split()), Style())


def _definition(name: str, theme: str) -> str:
    coloured, colourless = _STYLES.get(name, (f"{{{name}}}", "none"))
    return colourless if theme == COLOURLESS else coloured.format_map(_colours(theme))


def _colours(theme: str) -> dict[str, str]:
    return {name: pair[theme == LIGHT] for name, pair in _COLOURS.items()}


def textual_theme(name: str) -> Theme:
    colours = _colours(name)
    return Theme(
        name,
        primary=colours["accent"],
        accent=colours["accent"],
        success=colours["good"],
        warning=colours["warn"],
        error=colours["bad"],
        foreground=colours["text"],
        background=colours["background"],
        surface=colours["bar"],
        panel=colours["selected"],
        dark=name == DARK,
        variables={"block-cursor-foreground": colours["background"]},
    )
