"""This card or every card: rates, latency and digests for each."""
