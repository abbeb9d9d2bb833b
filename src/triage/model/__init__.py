"""Frozen types, and their form as JSON."""
