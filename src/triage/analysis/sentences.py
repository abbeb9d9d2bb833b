"""From a clause of the analysis to a sentence."""

from __future__ import annotations


def as_sentence(text: str | None) -> str:
    return f"{capitalised(text)}." if text else ""


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
