"""What the stacks of a hang say together: who waits for whom, and how to show that briefly."""
