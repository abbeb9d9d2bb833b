"""The session folder, the bundle that holds one, and their one reader."""
