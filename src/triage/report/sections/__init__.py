"""The parts of a report, each a run of blocks. `outlines` puts them in order."""
