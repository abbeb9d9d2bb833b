"""HTML and SVG elements. Whatever is not `Markup` is text, and is escaped."""

import html
from collections.abc import Iterable

from triage.text.sanitize import printable


class Markup(str):
    """Text that is already HTML."""


def element(name: str, *children: str | Iterable[str], **attributes: str | float | None) -> Markup:
    """`class_` gives `class`, and `aria_label` gives `aria-label`."""
    given = "".join(_attribute(key, value) for key, value in attributes.items() if value is not None)
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    return Markup(f"<{name}{given}>{''.join(map(_escaped, parts))}</{name}>")


def _attribute(key: str, value: str | float) -> str:
    name = key.rstrip("_").replace("_", "-")
    return f' {name}="{_escaped(str(value))}"'


def _escaped(text: str) -> str:
    return text if isinstance(text, Markup) else html.escape(printable(text))
