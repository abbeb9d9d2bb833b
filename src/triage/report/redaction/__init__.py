"""Removes secrets and the user's identity from all that leaves the machine."""
