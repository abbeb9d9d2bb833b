"""Reads op logs, and finds in them the first difference, the first nan and the op in flight."""
