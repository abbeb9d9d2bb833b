"""Checks of the machine, each with a remedy."""
