"""Describes an op's call for `triage extract`, as JSON. searches/extract/program.py explains each key."""
