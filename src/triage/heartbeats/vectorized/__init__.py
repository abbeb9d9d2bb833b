"""The fast path: many lines of one template at once."""
