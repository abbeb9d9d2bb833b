"""Reads the op logs that the agent writes."""
