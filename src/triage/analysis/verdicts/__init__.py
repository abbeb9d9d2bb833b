"""How a trial ended: one module for each kind of failure, and `judge`, which puts them in order."""
