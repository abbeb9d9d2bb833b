"""Logs the calls of ttnn. The reader's half is in triage/ops/in_flight/tenstorrent.py."""
