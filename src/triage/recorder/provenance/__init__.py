"""The machine and the files that a session ran with."""
