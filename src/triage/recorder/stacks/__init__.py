"""Python stacks of running processes, taken from outside."""
