"""Chooses, trims and redacts the files that go into a bundle."""
