"""Finds the first difference that matters between the op logs of two trials."""
