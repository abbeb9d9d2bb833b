"""Our code inside a repro's Python processes. `_triage_agent/` goes on their PYTHONPATH."""
