"""Numbers and lists as they read in a sentence."""

from collections.abc import Iterable


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "es" if noun.endswith(("s", "sh", "ch")) else "s")


def listed(words: Iterable[str], most: int = 6) -> str:
    items = list(words)
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f}".removesuffix(".0") + " s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def milliseconds(value: float) -> str:
    """Three significant figures, with no exponent and no unit."""
    if abs(value) >= 100 or value == 0:
        return f"{value:.0f}"
    return f"{value:.3g}" if abs(value) >= 1e-4 else f"{value:.6f}"


def relative_error(error: float) -> str:
    """Return it in percent, or with an exponent if it is tiny."""
    if error >= 0.095:
        return f"{error:.0%}" if error < 10 else "over 1,000%"
    return f"{100 * error:.2g}%" if error >= 1e-4 or not error else f"{error:.1e}"


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def as_sentence(clause: str | None) -> str:
    return f"{capitalised(clause)}." if clause else ""
