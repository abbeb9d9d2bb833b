"""Acts out a spec of `--provoke`. A way changes timing or unset memory, never a value that was defined."""
