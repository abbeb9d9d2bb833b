"""One of a few words, or a switch. Textual's own tell on from off by colour alone."""

from collections.abc import Sequence

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widget import Widget

_BETWEEN = "  "


class Choice(Widget, can_focus=True):
    """With no words it is a switch, whose value is True or False."""

    BINDINGS = [Binding("right,space", "step(1)"), Binding("left", "step(-1)")]  # noqa: RUF012
    DEFAULT_CSS = "Choice { width: 1fr; height: 1; } Choice:focus { color: $accent; text-style: bold; }"

    class Changed(Message):
        pass

    def __init__(self, words: Sequence[str], value: str | bool, id: str) -> None:
        super().__init__(id=id)
        self._values: Sequence[str | bool] = words or (False, True)
        self.value = value if value in self._values else self._values[0]

    def render(self) -> Content:
        if self._is_switch:
            return Content(f"[{'x' if self.value else ' '}]")
        return Content(_BETWEEN.join(self._labels.values()))

    def action_step(self, step: int) -> None:
        self._choose((self._values.index(self.value) + step) % len(self._values))

    def on_click(self, event: events.Click) -> None:
        if self._is_switch:
            self.action_step(1)
            return
        end = 0
        for at, label in self._labels.items():
            if event.x < (end := end + len(label + _BETWEEN)):
                self._choose(at)
                return

    @property
    def _is_switch(self) -> bool:
        return isinstance(self.value, bool)

    @property
    def _labels(self) -> dict[int, str]:
        """Return by position the labels that fit, with the chosen one among them and `…` for the rest."""
        labels = [f"({'•' if word == self.value else ' '}) {word}" for word in self._values]
        chosen, first, last = self._values.index(self.value), 0, len(labels) - 1
        while True:
            around = range(max(first - 1, 0), min(last + 2, len(labels)))
            shown = {at: labels[at] if first <= at <= last else "…" for at in around}
            if first == last or len(_BETWEEN.join(shown.values())) <= self.size.width:
                return shown
            first, last = (first, last - 1) if last > chosen else (first + 1, last)

    def _choose(self, position: int) -> None:
        self.value = self._values[position]
        self.refresh()
        self.post_message(self.Changed())
