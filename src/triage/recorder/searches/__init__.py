"""Runs a search: it turns trials into outcomes for `triage.searches`, and its choices into trials."""
