"""The parts of a report, each a run of blocks. `templates` puts them in order."""
