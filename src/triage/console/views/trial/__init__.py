"""The tabs that follow the selected trial: its stack, its output and its processes."""
