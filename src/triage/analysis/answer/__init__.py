"""From all that a session shows to its answer: the conclusion, the notes and the next steps."""
