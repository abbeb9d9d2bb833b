"""Intervals and tests, with no knowledge of trials' files."""
