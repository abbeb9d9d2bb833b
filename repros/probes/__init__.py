"""Probes of run-to-run determinism: the same inputs many times, and every pair of results compared."""
