"""From one line to a row or an event."""
