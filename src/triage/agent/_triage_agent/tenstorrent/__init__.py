"""Logs the calls of ttnn. The reader's half is in triage/ops/checks/in_flight/tenstorrent.py."""
