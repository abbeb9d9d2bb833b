"""Reads what older formats stored in another shape. It is the only code that parses our own sentences."""
