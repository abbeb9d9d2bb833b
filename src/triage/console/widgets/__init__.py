"""Panes: they hold what the user has scrolled to or chosen, and paint what a view draws."""
