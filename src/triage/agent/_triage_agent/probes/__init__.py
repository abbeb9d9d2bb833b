"""One file for each row of probe_table.py."""
