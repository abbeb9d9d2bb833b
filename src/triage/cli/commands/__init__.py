"""One module a command. Each has HELP, EXAMPLE, `add_arguments` and `run`, and imports its work late."""
