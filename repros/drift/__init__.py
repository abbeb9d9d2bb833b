"""A harness that finds the first stage of an op chain to drift, and a chain for it."""
