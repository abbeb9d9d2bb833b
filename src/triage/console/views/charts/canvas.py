"""A grid of dots, drawn with braille or, where a font has none, with half blocks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from triage.console.styled_text import Line, runs

Dots = NDArray[np.bool_]

_BRAILLE_BITS = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
_BRAILLE = np.array([" ", *(chr(0x2800 + bits) for bits in range(1, 256))])
_BLOCK_BITS = np.array([[1], [2]])
_BLOCKS, _LIGHT_BLOCKS = np.array(list(" ▀▄█")), np.array(list(" '.:"))
# Where a curve lies on another, the one below shows in every so-manieth cell.
_SHOW_THROUGH = 4


@dataclass(frozen=True)
class Layer:
    # Rows from the top.
    dots: Dots
    style: str
    light: bool = False


class Canvas:
    def __init__(self, width: int, height: int, braille: bool) -> None:
        self._bits = _BRAILLE_BITS if braille else _BLOCK_BITS
        self._braille = braille
        self.width, self.height = width, height
        self.rows, self.columns = height * self._bits.shape[0], width * self._bits.shape[1]
        self._signs = np.full((height, width), " ")
        self._styles = np.full((height, width), "", dtype=object)

    def between(self, low: NDArray[np.float64], high: NDArray[np.float64]) -> Dots:
        """In each column the dots from one share of the height to another. NaN leaves it empty."""
        levels = np.arange(self.rows - 1, -1, -1)[:, None]
        bottom, top = np.rint(low * (self.rows - 1)), np.rint(high * (self.rows - 1))
        dots: Dots = (levels >= bottom) & (levels <= top)
        return dots

    def draw(self, layers: Sequence[Layer]) -> None:
        """The last lies on top."""
        merged = np.zeros((self.height, self.width), dtype=np.int64)
        shows_through = np.arange(self.width) % _SHOW_THROUGH == _SHOW_THROUGH - 1
        for layer in layers:
            cells = layer.dots.reshape(self.height, self._bits.shape[0], self.width, self._bits.shape[1])
            codes = (cells * self._bits[None, :, None, :]).sum(axis=(1, 3))
            owned = (codes > 0) & ~((merged > 0) & shows_through)
            merged |= codes
            self._styles[owned] = layer.style
            if not self._braille:
                self._signs[owned] = (_LIGHT_BLOCKS if layer.light else _BLOCKS)[merged[owned]]
        if self._braille:
            self._signs = _BRAILLE[merged]

    def rule(self, cell: int, sign: str, style: str) -> None:
        """A vertical line behind the curves."""
        free = self._signs[:, cell] == " "
        self._signs[free, cell], self._styles[free, cell] = sign, style

    def label(self, cell: int, text: str, style: str) -> None:
        """Beside a rule, on the highest row where it hides nothing."""
        for y in range(self.height):
            for start in (cell + 2, cell - len(text) - 1):
                place = self._signs[y, max(start, 0) : max(start + len(text), 0)]
                if len(place) == len(text) and (place == " ").all():
                    place[:] = list(text)
                    self._styles[y, start : start + len(text)] = style
                    return

    def lines(self) -> list[Line]:
        rows = zip(self._signs.tolist(), self._styles.tolist(), strict=True)
        return [runs(zip(signs, styles, strict=True)) for signs, styles in rows]
