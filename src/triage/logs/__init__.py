"""Somebody else's log file as a session."""
