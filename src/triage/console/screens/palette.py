"""The command palette."""

from __future__ import annotations

from textual.command import CommandList, CommandPalette


class Palette(CommandPalette):
    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Textual's list raises KeyError on a page key while it has no room, as before its first layout."""
        return action != "command_list" or bool(self.query_one(CommandList).scrollable_content_region)
