"""Errors, safe text, wording, and bytes that can be read at any offset."""
