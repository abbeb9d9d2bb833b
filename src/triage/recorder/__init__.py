"""The detached process that runs trials, watches them and writes the session."""
