"""From settings to a plan, in the caller's process."""
