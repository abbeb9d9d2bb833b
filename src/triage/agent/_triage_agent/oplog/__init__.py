"""Writes a log of the ops that the script calls. The reader is in triage/ops/log/."""
