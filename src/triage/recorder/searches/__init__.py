"""Runs a search: it turns trials into outcomes for `triage.search`, and its choices into trials."""
