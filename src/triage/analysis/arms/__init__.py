"""How the arms compare, in failure rate and in latency."""
