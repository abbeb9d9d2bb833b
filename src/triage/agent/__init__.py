"""Our code inside a repro's Python processes. This folder is on their PYTHONPATH until they start."""
