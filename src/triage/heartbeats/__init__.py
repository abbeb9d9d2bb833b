"""Output of any shape into heartbeats."""
