"""Charts, drawn with dots."""
