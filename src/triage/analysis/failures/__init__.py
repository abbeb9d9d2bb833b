"""The failures of a session: which are the same, where they are, and their cause in a clause."""
