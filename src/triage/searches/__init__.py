"""Chooses the trials of shrink, bisect and suspects. It is pure, so that it can be simulated."""
